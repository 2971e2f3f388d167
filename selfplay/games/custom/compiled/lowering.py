"""Cheaper machine code for lists, which plainly written rules make by the hundred for each move.

Numba allocates three times for a short list, and counts its references with atomic instructions. Doing without both is
safe because kernels hold the interpreter's lock.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, lowering, typed_passes
from numba.core.compiler_machinery import register_pass
from numba.core.runtime.context import NRTContext
from numba.cpython.listobj import ListInstance

_WORD = cgutils.intp_t


def _count_of(builder: Any, memory: Any) -> Any:
    """The number of references is the first word of Numba's `MemInfo`."""
    return builder.bitcast(memory, _WORD.as_pointer())


class _PlainCounts(NRTContext):
    """Counts the references to lists in line, within one module. Numba's own routines are shared, and stay atomic."""

    def __init__(self, context: Any, module: Any) -> None:
        super().__init__(context, True)
        self._module = module

    def _call_incref_decref(self, builder: Any, typ: Any, value: Any, funcname: str) -> None:
        for kind, memory in self.get_meminfos(builder, typ, value):
            if builder.module is self._module and isinstance(getattr(kind, "dtype", None), types.ListPayload):
                with builder.if_then(cgutils.is_not_null(builder, memory), likely=True):
                    self._change_count(builder, kind, memory, funcname)
            else:
                super()._call_incref_decref(builder, kind, memory, funcname)

    def _change_count(self, builder: Any, kind: Any, memory: Any, funcname: str) -> None:
        place = _count_of(builder, memory)
        count = builder.load(place)
        if funcname == "NRT_incref":
            builder.store(builder.add(count, _WORD(1)), place)
            return
        with builder.if_else(builder.icmp_signed("==", count, _WORD(1)), likely=False) as (last, shared):
            with last:  # Seeing this call, Numba also prunes no pair of its own counts across it.
                super()._call_incref_decref(builder, kind, memory, funcname)
            with shared:
                builder.store(builder.sub(count, _WORD(1)), place)


class _Lower(lowering.Lower):
    def init(self) -> None:
        super().init()
        self.context.nrt = _PlainCounts(self.context, self.module)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if expr.op != "build_list" or not self._is_plain_list(resty):
            return super().lower_expr(resty, expr)
        items = self._empty_list(resty)
        for item in expr.items:
            self._append(items, self.loadvar(item.name), self.typeof(item.name))
        return items.value

    def _lower_call_normal(self, fnty: Any, expr: Any, signature: Any) -> Any:
        method = fnty.typing_key if self._is_plain_list(signature.recvr) else None
        extends = method == "list.extend" and self._is_plain_list(signature.args[0])
        if method != "list.append" and not extends:
            return super()._lower_call_normal(fnty, expr, signature)
        items = ListInstance(self.context, self.builder, signature.recvr, self.loadvar(expr.func.name))
        (given,) = self.fold_call_args(fnty, signature, expr.args, expr.vararg, expr.kws)
        if extends:
            more = ListInstance(self.context, self.builder, signature.args[0], given)
            with cgutils.for_range(self.builder, more.size) as loop:
                self._append(items, more.getitem(loop.index), more.dtype)
        else:
            self._append(items, given, signature.args[0])
        return self.context.get_dummy_value()

    def _is_plain_list(self, kind: Any) -> bool:
        """Its items refer to no memory, so setting its size is enough to empty it."""
        models = self.context.data_model_manager
        return isinstance(kind, types.List) and not models[kind.dtype].contains_nrt_meminfo()

    def _empty_list(self, kind: Any) -> Any:
        """Each `[...]` in the source keeps its last list, and uses it again if nothing else refers to it."""
        context, builder = self.context, self.builder
        kept = cgutils.add_global_variable(self.module, context.get_value_type(kind), "kept_list")
        kept.linkage, kept.initializer = "internal", ir.Constant(kept.value_type, None)
        memory = ListInstance(context, builder, kind, builder.load(kept)).meminfo
        count = cgutils.alloca_once_value(builder, _WORD(0))
        with builder.if_then(cgutils.is_not_null(builder, memory), likely=True):
            builder.store(builder.load(_count_of(builder, memory)), count)
        with builder.if_then(builder.icmp_signed("!=", builder.load(count), _WORD(1)), likely=False):
            new = ListInstance.allocate(context, builder, kind, 0)
            self.decref(kind, builder.load(kept))
            builder.store(new.value, kept)
        items = ListInstance(context, builder, kind, builder.load(kept))
        items.size = _WORD(0)
        self.incref(kind, items.value)
        return items

    def _append(self, items: Any, item: Any, kind: Any) -> None:
        """Numba's would give back the room that a list kept from its last use."""
        builder, size = self.builder, items.size
        longer = builder.add(size, _WORD(1))
        with builder.if_then(builder.icmp_signed(">", longer, items._payload.allocated), likely=False):
            items.resize(longer)
        items.size = longer
        items.inititem(size, self.context.cast(builder, item, kind, items.dtype), incref=False)


@register_pass(mutates_CFG=True, analysis_only=False)
class ListLowering(typed_passes.NativeLowering):
    _name = "selfplay_list_lowering"
    lowering_class = _Lower

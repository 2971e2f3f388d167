"""Checks of variables that may be read before they are assigned. Numba would follow a null pointer."""

from typing import Any

from numba import njit
from numba.core import analysis, ir, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass

from selfplay.games.custom.compiled.library import Fault


@njit
def _require(assigned: bool) -> None:
    if not assigned:
        raise Fault


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckReads(FunctionPass):
    _name = "selfplay_check_reads"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        doubtful = _maybe_unassigned(blocks)
        for name in sorted(doubtful):
            _track(blocks, name)
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
        return bool(doubtful)


def _maybe_unassigned(blocks: dict[int, Any]) -> set[str]:
    """The variables that some path from the start reads first."""
    reads, assignments = analysis.compute_use_defs(blocks)
    needed = {label: set(names) for label, names in reads.items()}
    grown = True
    while grown:
        grown = False
        for label, block in reversed(blocks.items()):
            for following in block.terminator.get_targets():
                if new := needed[following] - assignments[label] - needed[label]:
                    needed[label] |= new
                    grown = True
    return {name for name in needed[min(blocks)] if not name.startswith("$")}


def _track(blocks: dict[int, Any], name: str) -> None:
    """Adds a flag, which each assignment sets and each read requires."""
    first = blocks[min(blocks)]
    scope, place = first.scope, first.loc
    flag = scope.redefine("selfplay_assigned", place)
    for block in blocks.values():
        body = [ir.Assign(ir.Const(False, place), flag, place)] if block is first else []
        for statement in block.body:
            assigns = isinstance(statement, ir.Assign) and statement.target.name == name
            if [variable.name for variable in statement.list_vars()].count(name) > assigns:
                check, nothing = (scope.redefine("$selfplay_check", place) for _ in range(2))
                body.append(ir.Assign(ir.Global("require", _require, place), check, place))
                body.append(ir.Assign(ir.Expr.call(check, [flag], (), place), nothing, place))
            body.append(statement)
            if assigns:
                body.append(ir.Assign(ir.Const(True, place), flag, place))
        block.body = body

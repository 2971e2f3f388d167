"""Numba's compiler, with our passes for users' functions."""

from typing import Any

from numba.core import compiler
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import IRProcessing

from selfplay.games.custom.compiled.lowering import ListLowering
from selfplay.games.custom.compiled.unassigned import CheckReads


class RulesCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(CheckReads, IRProcessing)
        pipeline.passes = [
            (ListLowering if step is NativeLowering else step, name) for step, name in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]

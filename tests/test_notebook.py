"""The example notebook runs in a real kernel."""

import tempfile
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

import cluster

NOTEBOOK = Path(__file__).parents[1] / "examples/nim.ipynb"

# A class with no method is found by its name, in the last cell that defined it.
MORE_CELLS = [
    "class Rules:\n    stones = 3",
    "%env UNUSED=1\nclass Rules:\n    stones = STONES - 8",
    "class Small(Rules, Nim):\n    def __init__(self):\n        self.turn = 0",
    "class Nim:\n    pass",  # Small keeps the base that it was made with
    "cluster.train(job, {'name': 'small', 'game': Small, 'stop.steps': 1}, local=True)",
]


def test_the_notebook_learns_plots_and_prunes(tmp_path, monkeypatch):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells += map(nbformat.v4.new_code_cell, MORE_CELLS)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    with tempfile.TemporaryDirectory() as private:  # a socket's path must be short
        for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
            monkeypatch.setenv(variable, private)
        kernel = AsyncKernelManager(transport="ipc", ip=f"{private}/kernel")
        client = NotebookClient(notebook, km=kernel, timeout=600)
        client.execute(cwd=tmp_path, cleanup_kc=True)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    printed = "".join(output.get("text", "") for output in outputs)
    assert "0 COMPLETE" in printed and "1 PRUNED" in printed

    first, _, pruned, *_, small = sorted(
        map(cluster.open_run, tmp_path.glob("runs/*")), key=lambda run: run.record.created
    )
    found = [row["value"] for row in first.results().to_pylist() if row["metric"] == "winning_moves"]
    assert found[0] < 0.7 and found[-1] >= 0.9
    assert cluster.match(first, "random")["score"] > 0.8
    assert pruned.status().step < 300
    assert small.game.openspiel.rules.new_initial_state().position.stones == 5

import os
from pathlib import Path

import pytest

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")

FOLDER = Path(__file__).parents[1] / "notebooks"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_the_notebook_runs(path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit notebooks without their outputs"
    if blogs := os.environ.get("WMP_POLBLOGS"):
        monkeypatch.setenv("WMP_POLBLOGS", str(Path(blogs).resolve()))
    elif path.stem == "political_blogs" and not any(FOLDER.glob("data/polblogs/raw/*.tsv")):
        # Tests download nothing.
        pytest.skip("no political blogs: set WMP_POLBLOGS, or run the notebook once so that PyG fetches them")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    try:
        nbclient.NotebookClient(notebook, timeout=900, resources={"metadata": {"path": FOLDER}}).execute()
    except nbclient.exceptions.CellExecutionError as error:
        if error.ename == "SkipTest":
            pytest.skip(error.evalue)
        raise
    plotting = any("matplotlib" in cell.source for cell in notebook.cells)
    drawn = any("image/png" in out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", []))
    assert drawn or not plotting

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.reference import ROOT

# The notebook's own run stands in for the published checkpoint, on a server of ours.
STAND_IN = """
import shutil
from deeplab.weights import sources
shutil.make_archive(PUBLISHED, "gztar", f"{{run.path}}/best")
sources.PUBLISHED_URL, PUBLISHED_CONFIG = {url!r} + "/{{}}.tar.gz", config
"""

# Colab, whose upload box is cancelled.
COLAB = """
import sys, types
asked = []
files = types.SimpleNamespace(upload=lambda: asked.append(1) or {})
sys.modules["google.colab"] = types.SimpleNamespace(files=files)
"""
UPLOADS = "assert not asked\nUPLOAD = True\nassert upload() is None and asked"


@pytest.mark.slow
def test_the_notebook_runs_from_top_to_bottom(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEEPLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    notebook = nbformat.read(ROOT / "notebooks/demo.ipynb", as_version=4)
    small = [
        "trainer_options.solver_options.training_number_of_steps=2",
        "train_dataset_options.generated_scenes.count=8",
        "eval_dataset_options.generated_scenes.count=2",
    ]
    (settings,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    settings.source += f"\nOVERRIDES = {small}"
    notebook.cells.insert(-1, nbformat.v4.new_code_cell(STAND_IN.format(url=server.url)))
    notebook.cells.insert(0, nbformat.v4.new_code_cell(COLAB))
    notebook.cells.append(nbformat.v4.new_code_cell(UPLOADS))

    NotebookClient(notebook, timeout=600).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    kinds = [kind for output in outputs for kind in output.get("data", {})]
    assert [kinds.count(kind) for kind in ("image/png", "image/jpeg")] == [1, 3]
    assert sum("<iframe" in o.get("data", {}).get("text/html", "") for o in outputs) == 1
    assert (tmp_path / "demo_step_2/saved_model.pb").exists()
    assert server.requests == ["/resnet50_os32_panoptic_deeplab_coco_train_2.tar.gz"]

import errno

import huggingface_hub
import pytest
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from deeplab.errors import WeightsError
from deeplab.weights.hub import fetch_model

ABSENT, FULL = EntryNotFoundError("404"), OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The error that the hub gives for each name. It has all other files."""
    faults = {}

    def download(repository, name, **options):
        if name in faults:
            raise faults[name]
        return name

    monkeypatch.setenv("DEEPLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return faults


def test_only_a_file_that_the_hub_lacks_is_done_without(hub):
    hub |= {"model.safetensors": ABSENT, "preprocessor_config.json": ABSENT}
    assert fetch_model("hf://a/b") == "pytorch_model.bin"


@pytest.mark.parametrize("error", [FULL, LocalEntryNotFoundError("No connection")])
@pytest.mark.parametrize("name", ["pytorch_model.bin", "config.json", "preprocessor_config.json"])
def test_any_other_failure_is_reported_for_its_own_file(hub, name, error):
    hub |= {"model.safetensors": ABSENT, name: error}
    with pytest.raises(WeightsError, match=f"^{name} could not be downloaded.*No "):
        fetch_model("hf://a/b")

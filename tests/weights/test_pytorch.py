import pickle
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from deeplab.errors import WeightsError
from deeplab.weights.sources import open_weights
from tests.support.reference import RECORDED

FILES = RECORDED / "pytorch"
VALUES = np.arange(24.0)
EXPECTED = {
    "plain": VALUES.reshape(2, 3, 4),
    "transposed": VALUES.reshape(4, 6).T,
    "slice": VALUES[5:20:3],
    "repeated": np.array([[0, 1]] * 3),
    "half": VALUES / 4,
    "bfloat16": VALUES[::2] / 4,
    "parameter": VALUES[:3],
    "count": np.array(7),
    "empty": np.zeros((0, 3)),
}


def read_all(path):
    file = open_weights(str(path))
    return {name: file.read(name).astype(float) for name in file.shapes}


def with_pickle(path, change):
    """The recorded zip file with its pickle changed, and checksums that are right."""
    with zipfile.ZipFile(FILES / "zip.pth") as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(
                name, change(old.read(name)) if name.endswith("data.pkl") else old.read(name)
            )
    return path


@pytest.mark.parametrize("name", ["zip", "legacy", "protocol4"])
def test_files_that_pytorch_wrote(name):
    np.testing.assert_equal(read_all(FILES / f"{name}.pth"), EXPECTED)


def test_bfloat16_in_safetensors(tmp_path):
    safetensors.numpy.save_file(
        {"a": VALUES.astype(ml_dtypes.bfloat16)}, tmp_path / "a.safetensors"
    )
    np.testing.assert_equal(read_all(tmp_path / "a.safetensors"), {"a": VALUES})


def test_anything_but_tensors_and_containers_is_refused_by_name():
    with pytest.raises(WeightsError, match=r"namespace\.pth: it names 'argparse\.Namespace'"):
        open_weights(str(FILES / "namespace.pth"))


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("zipped", [False, True])
def test_code_in_a_file_does_not_run(tmp_path, protocol, zipped):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    content, path = pickle.dumps(Trap(), protocol), tmp_path / "trap.pth"
    with_pickle(path, lambda _: content) if zipped else path.write_bytes(content)
    with pytest.raises(WeightsError, match=r"it names '_?io\.open'"):
        open_weights(str(path))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda _: b"\x80\x04\x8e" + (2**40).to_bytes(8, "little"),  # A terabyte of bytes.
        lambda _: b"\x80\x02Nr\xff\xff\xff\x7f.",  # Entry two billion of the memo.
        lambda _: (
            b"\x80\x02})q\x00" + b"0h\x00h\x00\x86q\x00" * 60 + b"Ns."
        ),  # A key of 2^60 parts.
        lambda p: p.replace(b"K\x18t", b"J\xff\xff\xff\x7ft"),  # Storages of 8 GB.
        lambda p: p.replace(b"K\x02K\x03K\x04\x87", b"K\x02K\x03J\xff\xff\xff\x0f\x87"),
        lambda p: p.replace(b"K\x03K\x02\x86", b"J\xff\xff\xff\x7fK\x02\x86"),  # With stride 0.
    ],
)
def test_stated_sizes_are_checked_before_memory_is_taken(tmp_path, change):
    path = with_pickle(tmp_path / "big.pth", change)
    tracemalloc.start()
    try:
        with pytest.raises(WeightsError, match=r"big\.pth"):
            read_all(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast", "ignore:invalid escape")
@pytest.mark.parametrize("part", ["zip", "legacy", "pickle"])
@settings(max_examples=300)
@given(st.integers(0, 10**9))
def test_a_damaged_file_gives_tensors_or_a_clear_error(tmp_path_factory, part, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "damaged.pth"

    def damage(content):
        content = bytearray(content)
        for position in rng.integers(0, len(content), rng.integers(1, 4)):
            content[position] = rng.integers(256)
        return bytes(content)

    if part == "pickle":
        with_pickle(path, damage)
    else:
        path.write_bytes(damage((FILES / f"{part}.pth").read_bytes()))
    try:
        tensors = read_all(path)
    except WeightsError as error:
        tensors, message = None, str(error)
    if tensors is None:
        assert "damaged.pth" in message
    elif part == "zip":  # Only this format has checksums.
        np.testing.assert_equal(tensors, EXPECTED)


@pytest.mark.parametrize("name", ["zip", "legacy"])
def test_a_file_cut_anywhere_is_refused(tmp_path, name):
    whole, path = (FILES / f"{name}.pth").read_bytes(), tmp_path / "cut.pth"
    for length in range(0, len(whole), 13):
        path.write_bytes(whole[:length])
        with pytest.raises(WeightsError, match=r"cut\.pth"):
            open_weights(str(path))

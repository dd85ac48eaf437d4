"""What a job fetches from a bucket, by the rule with which TensorFlow buffers gs://."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from deeplab.errors import StorageError
from deeplab.io import files
from deeplab.io.index import FileIndex
from tests.support.bucket import URL, Bucket
from tests.support.cli import reading, tiny_config, tiny_flags
from tests.support.datasets import write_records
from trainer.jobs.experiment import Experiment

RECORDS = [
    *reading("train", f"{URL}/data/train-*"),
    "train_dataset_options.dataset=cityscapes_panoptic",
]


@pytest.fixture
def bucket(deeplab, tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPLAB_CACHE", str(tmp_path / "cache"))
    bucket = Bucket(tmp_path / "bucket", monkeypatch)
    (bucket.root / "data").mkdir()
    for shard in range(2):  # Records of 65 kB, far smaller than those of real photos.
        write_records(bucket.root / f"data/train-{shard}", [np.zeros((96, 96 + shard), int)] * 40)
    return bucket


def size_of(paths):
    return sum(path.stat().st_size for path in paths)


def fetched(bucket, word):
    return sum(count for path, count in bucket.fetched.items() if word in Path(path).name)


def open_records(index=None):
    return Experiment(tiny_config(*RECORDS, method="toy"), "train", f"{URL}/runs", index)


def test_the_stand_in_charges_a_block_for_each_far_read_as_tensorflow_does(bucket, monkeypatch):
    monkeypatch.setenv("GCS_READ_CACHE_BLOCK_SIZE_MB", "1")
    with tf.io.gfile.GFile(f"{URL}/data/train-0", "rb") as file:
        for offset in (1, 1_500_001):
            file.seek(offset)
            file.read(10)
    assert bucket.fetched.total() == 2 * 2**20


def test_indexing_and_an_epoch_fetch_little_more_than_the_records(bucket):
    (source,) = open_records().sources.values()
    for index in np.random.default_rng(0).permutation(len(source)):
        source[index]
    assert 1 < bucket.fetched.total() / size_of(bucket.root.glob("data/*")) < 1.5
    assert bucket.requests < 16 * len(source)


def test_an_index_is_made_once_for_a_machine_a_run_and_its_workers(bucket, deeplab):
    def requests_of(start):
        before = bucket.requests
        start()
        return bucket.requests - before

    made, cached = requests_of(open_records), requests_of(open_records)
    flags = [*tiny_flags(*RECORDS, method="toy"), f"--model_dir={URL}/runs"]
    deeplab("train", *flags, "--mode=train").succeeded()
    shutil.rmtree("cache")
    elsewhere = requests_of(open_records)
    worker = FileIndex(open_records().index.kept, is_current=True)
    shutil.rmtree("cache")

    assert made > 4 * 80 > 80 > max(cached, elsewhere, requests_of(lambda: open_records(worker)))
    write_records(bucket.root / "data/train-1", [np.zeros((96, 97), int)] * 41)
    assert len(open_records().sources["train_dataset_options"]) == 81


def test_a_resume_reads_its_checkpoint_once(bucket, deeplab):
    flags = [*tiny_flags(method="toy"), f"--model_dir={URL}/runs", "--mode=train"]
    deeplab("train", *flags).succeeded()
    bucket.fetched.clear()

    assert "Restored step 4" in deeplab("train", *flags).succeeded().out

    used = size_of(bucket.root.glob("runs/tiny/ckpt-4.*"))
    assert fetched(bucket, "ckpt") == used
    assert bucket.fetched.total() < 1.5 * used


def test_a_folder_that_cannot_be_asked_after_is_not_taken_for_empty(bucket, monkeypatch):
    def fail(name, path):
        if name == "IsDirectory":
            raise tf.errors.UnavailableError(None, None, "503")

    monkeypatch.setattr(files, "RETRY_SECONDS", (0, 0))
    bucket.before_call = fail
    assert not tf.io.gfile.isdir(f"{URL}/data")
    with pytest.raises(StorageError, match="data cannot be listed"):
        files.list_names(f"{URL}/data")

"""What a job says of its own speed. The clock is made up, so no test depends on a real time."""

from pathlib import Path

import pytest

from tests.support.cli import journal, tiny_flags
from trainer.training import loop
from trainer.training.throughput import InputWatch, Throughput

STEPS = "trainer_options.solver_options.training_number_of_steps"


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


def test_a_starved_job_logs_its_wait_and_says_so_once(deeplab, monkeypatch):
    clock, train_step = Clock(), loop.Trainer.train_step

    def slowly(batches):
        clock.now += 1.5
        yield next(batches)

    def timed_step(trainer, batches):
        clock.now += 0.5
        train_step(trainer, slowly(batches))

    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(loop.Trainer, "train_step", timed_step)
    flags = tiny_flags(f"{STEPS}=22", "trainer_options.save_checkpoints_steps=100", method="toy")

    printed = deeplab("train", *flags, "--mode=train", "--profile_steps=2").succeeded().out

    assert printed.count("Input is the limit: 75% of the time") == 1
    figures = {(e["input_wait_share"], e["images_per_second"]) for e in journal("train")}
    assert figures == {(0.75, 1.0)}
    (profile,) = Path("runs/tiny/train/plugins/profile").glob("*/*.xplane.pb")
    assert b"Conv2D" in profile.read_bytes()


@pytest.mark.parametrize(
    ("stretches", "speaks"),
    [
        ([Throughput(5, 0.5, 0.1)] * 200, False),
        ([Throughput(1, 30, 29), *[Throughput(1, 10, 0)] * 20], False),  # One stall.
        (
            [*[Throughput(5, 0.5, 0)] * 2000, *[Throughput(5, 0.5, 0.2)] * 80],
            True,
        ),  # A disk that slows down.
    ],
)
def test_only_a_lasting_wait_is_blamed(stretches, speaks):
    said = []
    watch = InputWatch(said.append)
    for throughput in stretches:
        watch.add(throughput)
    assert len(said) == speaks

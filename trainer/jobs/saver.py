"""When a training job saves: on schedule, by the clock, and however it ends."""

import contextlib
import time
from collections.abc import Callable, Iterator

import tensorflow as tf

from deeplab.errors import UserError
from trainer.distributed.stopping import Stopped, StopRequest
from trainer.distributed.workers import Workers
from trainer.jobs.recorder import Recorder
from trainer.training.step import TrainingStep


class Saver:
    """Made once the weights are in place."""

    def __init__(
        self,
        training: TrainingStep,
        global_step: tf.Variable,
        recorder: Recorder,
        workers: Workers,
        stop: StopRequest,
        seconds: float,
    ) -> None:
        self._training, self._global_step, self._recorder = training, global_step, recorder
        self._workers, self._stop, self._seconds = workers, stop, seconds
        self._saved_step, self._saved_at = self._step, time.monotonic()

    def has_unsaved_steps(self) -> bool:
        return self._step != self._saved_step

    def save(self, *, spare: bool = False) -> None:
        """A `spare` checkpoint takes no other's place, and lasts only until the next."""
        self._save(lambda write: self._workers.on_chief(write), spare)

    def between_steps(self) -> None:
        """Whatever was due at the last step has been written by now."""
        is_overdue = time.monotonic() - self._saved_at >= self._seconds
        signals, overdue = zip(*self._workers.gather((self._stop.number, is_overdue)), strict=True)
        if max(signals):
            raise Stopped(max(signals))
        if overdue[0]:
            self.save(spare=True)

    @contextlib.contextmanager
    def saving_at_the_end(self, say: Callable[[str], None]) -> Iterator[None]:
        """A step changes the weights whole or not at all, so they are sound whatever went wrong."""
        with self._stop.listening(self.has_unsaved_steps):
            try:
                yield
            except Stopped:
                self.save()
                self._tell(say)
                raise
            except Exception:
                # Other workers may be gone, so the chief acts alone. The first error is the one
                # to report.
                with contextlib.suppress(UserError, tf.errors.OpError):
                    if self._recorder.has_begun:
                        self._save(lambda write: write(), spare=True)
                        self._tell(say)
                raise

    def _save(self, run: Callable[[Callable[[], None]], None], spare: bool) -> None:
        if self.has_unsaved_steps():
            with self._training.average.swapped():
                state = self._training.state() | self._training.average.state()
                run(lambda: self._recorder.save(state, spare=spare))
        self._saved_step, self._saved_at = self._step, time.monotonic()

    def _tell(self, say: Callable[[str], None]) -> None:
        if self._step:
            say(f"Saved at step {self._step}. The same command resumes.")

    @property
    def _step(self) -> int:
        return int(self._global_step.numpy())

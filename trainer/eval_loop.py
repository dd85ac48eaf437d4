"""Orbit's inner evaluation loop, over every device of every worker."""

import concurrent.futures
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import orbit

from deeplab.datasets.source import Example, Source, sequences_of
from deeplab.inference.predictor import Predictor
from deeplab.io.parallel import map_in_order
from trainer.distributed.workers import Workers
from trainer.pictures import save_pictures
from trainer.raw_predictions import RawWriter
from trainer.report.gallery import Gallery
from trainer.scoring import Examiner, Finding, Tally
from trainer.stopping import Stopped, StopRequest
from trainer.terminal import Advance
from trainer.validation_digest import ValidationDigest, example_digest

Round = list[tuple[int, Example]]


class Rounds:
    """One worker's examples, `size` at a time. All workers have equally many, if need be empty.

    Each place in a round is a lane. A sequence goes down one lane, frame after frame.
    """

    def __init__(
        self, source: Source, sequences: Sequence[Sequence[int]], size: int, workers: Workers
    ) -> None:
        self._source = source
        lanes: list[list[int]] = [[] for _ in range(size * workers.count)]
        for indices in sorted(sequences, key=len, reverse=True):
            min(lanes, key=len).extend(indices)
        own = lanes[workers.index * size :][:size]
        self._own = [
            [lane[n] for lane in own if n < len(lane)] for n in range(max(map(len, lanes)))
        ]

    def __len__(self) -> int:
        return len(self._own)

    def __iter__(self) -> Iterator[Round]:
        examples = map_in_order(self._source.__getitem__, itertools.chain(*self._own))
        return (list(zip(indices, examples, strict=False)) for indices in self._own)


class Evaluator(orbit.StandardEvaluator):
    """Scores each image once, at its own size, while the next ones are on the devices."""

    def __init__(
        self,
        predictor: Predictor,
        source: Source,
        pictures_folder: str,
        raw_folder: str,
        workers: Workers,
        stop: StopRequest,
    ) -> None:
        config = predictor.architecture.config
        self._predictor, self._info, self._workers, self._stop = (
            predictor,
            source.info,
            workers,
            stop,
        )
        self._options, self._examine = config.evaluator_options, Examiner(predictor, source)
        self._pictures_folder, self._raw_writer = pictures_folder, RawWriter(raw_folder)
        self._config, self.saves_files = config, True
        limit = self._options.eval_steps * config.eval_dataset_options.batch_size
        self.total_images = min(limit, len(source)) if limit > 0 else len(source)
        self._source, self._tracks = source, source.is_video and predictor.architecture.is_panoptic
        sequences = sequences_of(source) if self._tracks else [[n] for n in range(len(source))]
        wanted = set(itertools.islice(itertools.chain(*sequences), self.total_images))
        sequences = [[index for index in indices if index in wanted] for indices in sequences]
        self._last_frames = {indices[-1] for indices in sequences if indices}
        rounds = Rounds(source, sequences, predictor.capacity, workers)
        super().__init__(rounds, orbit.StandardEvaluatorOptions(use_tf_function=False))
        self.advance: Advance = lambda done, status="": None
        self._pool = concurrent.futures.ThreadPoolExecutor(min(predictor.capacity, 8))
        self._start()

    def rehearse(self) -> None:
        """Takes the first round through everything but the files, so that faults show early."""
        self._workers.on_each(lambda: len(list(self._launch(next(iter(self.eval_dataset))))))

    def read_validation_digest(self) -> str:
        """What an evaluation would give, without running the model."""
        examples = (example for batch in self.eval_dataset for _, example in batch)
        digest = ValidationDigest(self._config)
        digest.add(sum(self._workers.on_each(lambda: sum(map(example_digest, examples)))))
        return digest.hexdigest()

    def eval_begin(self) -> Tally:
        self._start()
        return self.tally

    def eval_step(self, iterator: Iterator[Round]) -> list[Finding]:
        if next(self._rounds_left, None) is None:
            raise StopIteration
        return self._exchange(iterator)

    def eval_reduce(self, state: Tally, step_outputs: list[Finding]) -> Tally:
        self._workers.on_chief(self._keep, step_outputs)
        self.advance(state.images, "")
        return state

    def eval_end(self, state: Tally) -> dict[str, float]:
        self.eval_reduce(state, self._exchange(iter([[]])))
        return {}

    def _start(self) -> None:
        self.tally = Tally(self._info, ValidationDigest(self._config))  # Filled on the chief.
        self._pending: Iterator[Finding] = iter([])
        self._own_gallery = Gallery()
        self._states: dict[str, Any] = {}  # Of the sequences that are under way.
        self._rounds_left = iter(range(len(self.eval_dataset)))

    def _exchange(self, rounds: Iterator[Round]) -> list[Finding]:
        """Launches the next round, and gathers every worker's findings of the one before."""

        def own() -> tuple[int, list[Finding]]:
            finished, self._pending = self._pending, self._launch(next(rounds))
            findings = list(finished)
            for finding in findings:  # Only a worker's own extremes can be everyone's.
                if finding.exhibit and not self._own_gallery.offer(finding.exhibit):
                    finding.exhibit = None
            return self._stop.number, findings

        signals, findings = zip(*self._workers.on_each(own), strict=True)
        if max(signals):
            raise Stopped(max(signals))
        return list(itertools.chain(*findings))

    def _launch(self, examples: Round) -> Iterator[Finding]:
        if not examples:
            return iter([])
        images = [example.image for _, example in examples]
        if not self._tracks:
            results = self._predictor.run(images)
        else:
            names = [self._source.frame(index).sequence for index, _ in examples]
            results = self._predictor.run(images, [self._states.pop(name, None) for name in names])
            for (index, _), name, result in zip(examples, names, results, strict=True):
                if index not in self._last_frames:
                    self._states[name] = result.state
        return self._pool.map(self._examine, *zip(*examples, strict=True), results)

    def _keep(self, findings: list[Finding]) -> None:
        for finding in findings:
            self.tally.add(finding)
        for finding in findings if self.saves_files else []:
            self._raw_writer.write(finding.index, finding.name, finding.sequence, finding.files)
            if self._options.save_predictions:
                save_pictures(self._pictures_folder, finding.index, finding.pictures)

"""Orbit's inner evaluation loop, over every device of every worker."""

import concurrent.futures
import itertools
from collections.abc import Iterator, Sequence

import orbit

from deeplab.datasets.source import Example, Source, sequences_of
from deeplab.inference.predictor import Predictor, SequenceState
from deeplab.io.parallel import map_in_order
from deeplab.protos.config_pb2 import ExperimentOptions
from trainer.distributed.stopping import Stopped, StopRequest
from trainer.distributed.workers import Workers
from trainer.evaluation.digest import ValidationDigest, example_digest
from trainer.evaluation.raw_predictions import RawWriter
from trainer.evaluation.scoring import Accumulator, ImageEvaluator, ImageResult
from trainer.reporting.gallery import Gallery
from trainer.reporting.pictures import save_pictures
from trainer.reporting.terminal import Advance

Round = list[tuple[int, Example]]


class EvaluationSampler:
    """One worker's examples, `size` at a time. All workers have equally many, if need be empty.

    Each position of each replica's batch has a queue. A sequence's frames stay in one, in order.
    """

    def __init__(
        self, source: Source, sequences: Sequence[Sequence[int]], size: int, workers: Workers
    ) -> None:
        self._source = source
        queues: list[list[int]] = [[] for _ in range(size * workers.count)]
        for indices in sorted(sequences, key=len, reverse=True):
            min(queues, key=len).extend(indices)
        own = queues[workers.index * size :][:size]
        self._own = [
            [queue[n] for queue in own if n < len(queue)] for n in range(max(map(len, queues)))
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
        config: ExperimentOptions,
        pictures_folder: str,
        raw_folder: str,
        workers: Workers,
        stop: StopRequest,
    ) -> None:
        self._predictor, self._config, self._workers, self._stop = predictor, config, workers, stop
        self._options, split = config.evaluator_options, config.eval_dataset_options
        self._evaluate_image = ImageEvaluator(predictor, source, self._options, split)
        self._pictures_folder, self._raw_writer = pictures_folder, RawWriter(raw_folder)
        self.saves_files = True
        limit = self._options.eval_steps * config.eval_dataset_options.batch_size
        self.total_images = min(limit, len(source)) if limit > 0 else len(source)
        self._source, self._tracks = source, source.is_video and predictor.model.is_panoptic
        sequences = sequences_of(source) if self._tracks else [[n] for n in range(len(source))]
        wanted = set(itertools.islice(itertools.chain(*sequences), self.total_images))
        sequences = [[index for index in indices if index in wanted] for indices in sequences]
        self._last_frames = {indices[-1] for indices in sequences if indices}
        rounds = EvaluationSampler(source, sequences, predictor.capacity, workers)
        super().__init__(rounds, orbit.StandardEvaluatorOptions(use_tf_function=False))
        self.advance: Advance = lambda done, status="": None
        self._pool = concurrent.futures.ThreadPoolExecutor(min(predictor.capacity, 8))
        self._start()

    def dry_run(self) -> None:
        """Takes the first round through everything but the files, so that faults show early."""
        self._workers.on_each(lambda: len(list(self._launch(next(iter(self.eval_dataset))))))

    def read_validation_digest(self) -> str:
        """What an evaluation would give, without running the model."""
        examples = (example for batch in self.eval_dataset for _, example in batch)
        digest = ValidationDigest(self._config)
        digest.add(sum(self._workers.on_each(lambda: sum(map(example_digest, examples)))))
        return digest.hexdigest()

    def eval_begin(self) -> Accumulator:
        self._start()
        return self.accumulator

    def eval_step(self, iterator: Iterator[Round]) -> list[ImageResult]:
        if next(self._rounds_left, None) is None:
            raise StopIteration
        return self._exchange(iterator)

    def eval_reduce(self, state: Accumulator, step_outputs: list[ImageResult]) -> Accumulator:
        self._workers.on_chief(self._keep, step_outputs)
        self.advance(state.images, "")
        return state

    def eval_end(self, state: Accumulator) -> dict[str, float]:
        self.eval_reduce(state, self._exchange(iter([[]])))
        self._workers.on_chief(state.fit_thresholds)
        return {}

    def _start(self) -> None:
        self.accumulator = Accumulator(
            self._source.info, ValidationDigest(self._config)
        )  # Filled on the chief.
        self._pending: Iterator[ImageResult] = iter([])
        self._own_gallery = Gallery()
        self._states: dict[str, SequenceState] = {}  # Of the sequences that are under way.
        self._rounds_left = iter(range(len(self.eval_dataset)))

    def _exchange(self, rounds: Iterator[Round]) -> list[ImageResult]:
        """Launches the next round, and gathers every worker's results of the one before."""

        def own() -> tuple[int, list[ImageResult]]:
            finished, self._pending = self._pending, self._launch(next(rounds))
            results = list(finished)
            for result in results:  # Only a worker's own extremes can be everyone's.
                if result.scored and not self._own_gallery.offer(result.scored):
                    result.scored = None
            return self._stop.number, results

        signals, results = zip(*self._workers.on_each(own), strict=True)
        if max(signals):
            raise Stopped(max(signals))
        return list(itertools.chain(*results))

    def _launch(self, examples: Round) -> Iterator[ImageResult]:
        if not examples:
            return iter([])
        images = [example.image for _, example in examples]
        if not self._tracks:
            inferences = self._predictor.run(images)
        else:
            names = [self._source.frame(index).sequence for index, _ in examples]
            inferences = self._predictor.run(
                images, [self._states.pop(name, SequenceState()) for name in names]
            )
            for (index, _), name, inference in zip(examples, names, inferences, strict=True):
                if index not in self._last_frames:
                    self._states[name] = inference.state
        return self._pool.map(self._evaluate_image, *zip(*examples, strict=True), inferences)

    def _keep(self, results: list[ImageResult]) -> None:
        for result in results:
            self.accumulator.add(result)
        for result in results if self.saves_files else []:
            self._raw_writer.write(result.index, result.name, result.sequence, result.files)
            if self._options.save_predictions:
                save_pictures(self._pictures_folder, result.index, result.pictures)

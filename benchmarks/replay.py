"""Times lowered training steps on JAX's runtime, which needs no TensorFlow.

python benchmarks/run.py --lower FOLDER [--reference_python PYTHON]
python benchmarks/replay.py FOLDER/*.json
"""

import concurrent.futures
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.extend
import numpy as np
from jax._src.interpreters import mlir
from jaxlib import _jax
from jaxlib.mlir import ir

REPEATS = 20


def as_stablehlo(program: bytes) -> str:
    with mlir.make_ir_context():
        module = ir.Module.parse(_jax.mlir.hlo_to_stablehlo(program))
        text = module.operation.get_asm(enable_debug_info=True)
    return text.replace("mhlo.copy", "stablehlo.convert")  # The GPU plug-in refuses the former.


def gigabytes(compiled: Any) -> float:
    """Of the weights, the optimizer's state, the batch and everything in between."""
    memory = compiled.get_compiled_memory_stats()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return (held + memory.temp_size_in_bytes) / 1e9


class Step:
    def __init__(self, path: str) -> None:
        self.name, self._description = Path(path).stem, json.loads(Path(path).read_text())
        self._arrays = np.load(Path(path).with_suffix(".npz"))
        text = as_stablehlo(self._arrays["program"].tobytes())
        aliases = re.findall(
            r"parameter_number = (\d+) : i64}, output_index = array<i64: (\d+)", text
        )
        self._updates = [(int(argument), int(output)) for argument, output in aliases]
        backend, start = jax.extend.backend.get_backend(), time.perf_counter()
        options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
        self.program = backend.compile_and_load(text, jax.devices()[:1], options)
        self.compile_seconds = time.perf_counter() - start

    def runner(self) -> Callable[[], float]:
        """Takes a step each time that it is called, and returns the loss."""
        rng = np.random.default_rng(0)
        arguments = [jax.device_put(self._draw(one, rng)) for one in self._description["arguments"]]

        def run() -> float:
            outputs = jax.block_until_ready(self.program.execute(arguments))
            for argument, output in self._updates:
                arguments[argument] = outputs[output]
            return float(outputs[0])

        return run

    def report(self, matrix_rate: float) -> dict[str, Any]:
        run = self.runner()
        first_loss, times = run(), timed(run)
        seconds, cost = statistics.median(times), self.program.cost_analysis()
        return {
            "seconds": seconds,
            "spread": np.ptp(times) / seconds,
            "gigabytes": gigabytes(self.program),
            "teraflops": cost.get("flops", 0) / 1e12,
            "gigabytes_moved": cost.get("bytes accessed", 0) / 1e9,
            "share_of_matrix_rate": cost.get("flops", 0) / seconds / matrix_rate,
            "losses": [first_loss, run()],
            "compile_seconds": self.compile_seconds,
        }

    def _draw(self, argument: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
        if "batch" in argument:
            examples = self._arrays[argument["batch"]]
            return np.resize(examples, (self._description["batch_size"], *examples.shape[1:]))
        mean, deviation = argument["moments"]
        return np.asarray(rng.normal(mean, deviation, argument["shape"]), argument["dtype"])


def timed(work: Callable[[], object]) -> list[float]:
    times = []
    for _ in range(3 + REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times[3:]


def measure_matrix_rate() -> float:
    """Operations per second of a large bfloat16 product."""
    side = 1024 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (side, side), "bfloat16")
    products = jax.jit(lambda m: jax.lax.fori_loop(0, 8, lambda _, p: p @ m / side**0.5, m))
    return 16 * side**3 / statistics.median(timed(lambda: products(matrix).block_until_ready()))


def main(*paths: str) -> None:
    jax.config.update("jax_enable_x64", True)
    rate = measure_matrix_rate()
    print(json.dumps({"device": jax.devices()[0].device_kind, "matrix_teraflops": rate / 1e12}))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        steps = list(pool.map(Step, paths))  # All are compiled before any is timed.
    for step in steps:
        print(json.dumps({step.name: step.report(rate)}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

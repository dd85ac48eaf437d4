"""Compiles lowered training steps for an H100, which need not be there, and counts their work.

python benchmarks/run.py --lower FOLDER [--reference_python PYTHON]
python -m benchmarks.counts FOLDER/*.npz
"""

import json
import math
import re
import sys
from pathlib import Path
from typing import Any

import jax
import jax.extend
import numpy as np
from jax._src.interpreters import mlir
from jax.experimental import topologies
from jaxlib import _jax, xla_client
from jaxlib.mlir import ir

from benchmarks.replay import as_stablehlo, gigabytes

_H100 = Path(__file__).with_name("speed") / "h100.textproto"
_WITHOUT_TUNING = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


def compile_for_h100(program: bytes) -> Any:
    topology = topologies.get_topology_desc(
        "h100", "cuda", target_config=_H100.read_text(), topology="1x1x1"
    )
    options = jax.extend.backend.get_compile_options(1, 1, env_options_overrides=_WITHOUT_TUNING)
    with mlir.make_ir_context():
        module, devices = ir.Module.parse(as_stablehlo(program)), tuple(topology.devices)
        return devices[0].client.compile(module, _jax.DeviceList(devices), options)


def library_bytes(hlo: str) -> int:
    """What the calls to cuDNN and cuBLAS read and write. XLA's general count leaves those out."""
    types = dict(re.findall(r"^ +(?:ROOT )?(%\S+) = (\(.*?\)|\S+) ", hlo, re.MULTILINE))
    calls = [line for line in hlo.splitlines() if 'custom_call_target="__cu' in line]
    arrays = " ".join(types[name] for call in calls for name in re.findall(r"%[\w.-]+", call))
    return sum(
        int(bits) // 8 * math.prod(json.loads(shape))
        for bits, shape in re.findall(r"f(16|32)(\[[\d,]*\])", arrays)
    )


def count(program: bytes) -> dict[str, float]:
    def cost(module: Any) -> dict[str, float]:
        return _jax.hlo_module_cost_analysis(jax.extend.backend.get_backend(), module)

    compiled = compile_for_h100(program)
    (optimized,) = compiled.hlo_modules()
    moved = cost(optimized)["bytes accessed"] + library_bytes(optimized.to_string())
    return {
        "teraflops": cost(xla_client.XlaComputation(program).as_hlo_module())["flops"] / 1e12,
        "gigabytes_moved": moved / 1e9,
        "gigabytes": gigabytes(compiled),
    }


def main(*paths: str) -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    for path in paths:
        print(json.dumps({Path(path).stem: count(np.load(path)["program"].tobytes())}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

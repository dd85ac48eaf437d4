"""The import rules of docs/architecture.md."""

import ast
import shutil
import subprocess
import sys

import pytest

from tests.support.reference import ROOT

LEVELS = [
    "deeplab.types deeplab.errors deeplab.protos deeplab.plugins",
    "deeplab.io deeplab.ops",
    "deeplab.datasets deeplab.layers",
    "deeplab.config deeplab.metrics deeplab.visualize deeplab.postprocess deeplab.weights",
    "deeplab.pipeline deeplab.backbones deeplab.runs",
    "deeplab.losses deeplab.decoders",
    "deeplab.methods",
    "deeplab.models",
    "deeplab.inference",
    "deeplab.export",
    "trainer.runner_utils trainer.platforms trainer.startup",
    "trainer.reporting",
    "trainer.distributed",
    "trainer.training",
    "trainer.evaluation",
    "trainer.jobs",
    "trainer.starter",
    "trainer.api",
    "trainer.commands",
    "trainer.cli",
    "trainer.train",
]
LEVEL = {package: number for number, level in enumerate(LEVELS) for package in level.split()}
WITHOUT_TENSORFLOW = [
    f"deeplab.{name}" for name in ["io", "datasets", "config", "metrics", "visualize"]
]
WITHOUT_CONFIGS = [
    f"deeplab.{name}"
    for name in [
        "io",
        "ops",
        "layers",
        "metrics",
        "visualize",
        "postprocess",
        "weights",
        "losses",
        "decoders",
        "export",
    ]
]
SOURCES = [
    path
    for top in ("deeplab", "trainer")
    for path in ROOT.glob(f"{top}/**/*.py")
    if path.name != "__init__.py"
]


def package_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts[:2])


def sources_of(package):
    return [path for path in SOURCES if package_of(path) == package]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", LEVEL)
def test_a_package_imports_only_from_earlier_levels(package):
    for path in sources_of(package):
        for parts in imports(path):
            other = ".".join(parts[:2])
            assert parts[0] not in ("tf_keras", "official"), path
            assert parts[0] != "orbit" or package.startswith("trainer"), path
            assert other != "deeplab.protos" or package not in WITHOUT_CONFIGS, path
            if parts[0] in ("deeplab", "trainer") and other != package:
                assert LEVEL[other] < LEVEL[package], (path, other)


def test_every_package_has_a_level():
    assert set(map(package_of, SOURCES)) == LEVEL.keys()


def test_checking_a_config_opens_no_data():
    used = {p[2] for path in sources_of("deeplab.config") for p in imports(path) if "datasets" in p}
    assert used <= {"builtin", "info"}


def test_no_module_of_the_runner_hides_a_standard_one():
    assert not {path.stem for path in ROOT.glob("trainer/*.py")} & {
        *sys.stdlib_module_names,
        "trainer",
    }


def test_an_installed_package_has_every_file_of_the_source(tmp_path):
    places = {"deeplab": "deeplab", "trainer": "trainer", "configs": "deeplab/configs"}
    for folder in places:
        shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    shutil.copy(ROOT / "setup.py", tmp_path)
    command = [sys.executable, "setup.py", "build", "--build-lib=built"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    for folder, place in places.items():
        for path in (tmp_path / folder).rglob("*.*"):
            assert (tmp_path / "built" / place / path.relative_to(tmp_path / folder)).exists()


def test_reading_and_scoring_data_load_no_tensorflow():
    modules = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for package in WITHOUT_TENSORFLOW
        for path in sources_of(package)
    ]
    script = (
        f"import sys, {', '.join(modules)}; assert not {{'tensorflow', 'keras'}} & {{*sys.modules}}"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


@pytest.mark.parametrize("for_tpus", [False, True])
def test_commands_import_tensorflow_without_what_it_can_do_without(for_tpus):
    script = f"""import sys
from trainer.startup import import_tensorflow
import_tensorflow(for_tpus={for_tpus})
assert "keras" in sys.modules and not {{"pandas", "scipy", "matplotlib"}} & sys.modules.keys()
assert ("googleapiclient" in sys.modules) == {for_tpus}
import matplotlib, scipy.ndimage"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)

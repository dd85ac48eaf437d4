"""The import rules of docs/architecture.md."""

import ast
import shutil
import subprocess
import sys

import pytest

from tests.support.reference import ROOT

LEVELS = [
    ["types", "errors", "protos"],
    ["io", "ops", "datasets", "config"],
    ["layers", "data", "losses", "postprocess", "metrics", "visualize", "weights"],
    ["backbones", "decoders"],
    ["runs", "architectures"],
    ["inference"],
    ["export"],
]
LEVEL = {package: number for number, level in enumerate(LEVELS) for package in level}
SOURCES = [path for path in ROOT.glob("deeplab/**/*.py") if path.name != "__init__.py"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", LEVEL)
def test_a_package_imports_nothing_from_a_later_level(package):
    paths = [
        path for path in SOURCES if path.relative_to(ROOT).parts[1].removesuffix(".py") == package
    ]
    assert paths
    for path in paths:
        for top, *rest in imports(path):
            assert top not in ("orbit", "trainer", "tf_keras", "official"), path
            if top == "deeplab":
                assert LEVEL[rest[0]] <= LEVEL[package], path
                assert rest[0] != "protos" or package in (
                    "protos",
                    "datasets",
                    "config",
                    "runs",
                    "architectures",
                ), path


def test_every_package_has_a_level():
    assert {path.relative_to(ROOT).parts[1].removesuffix(".py") for path in SOURCES} == LEVEL.keys()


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

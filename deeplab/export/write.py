"""Converts, proves and only then writes an exported model."""

import contextlib
import importlib
import posixpath
from collections.abc import Iterator

from deeplab.datasets import class_file
from deeplab.errors import ExportError
from deeplab.export import saved_model
from deeplab.export.graph import input_type
from deeplab.export.verify import verify
from deeplab.inference.predictor import Predictor
from deeplab.io.files import exists, new_folder, require_unused, write_bytes
from deeplab.ops.xla import native_log_hidden
from deeplab.types import Size

# format: (its module here, its runtime)
_FILE_FORMATS = {"tflite": ("tflite", "LiteRT"), "onnx": ("onnx_file", "ONNX Runtime")}


def export_model(predictor: Predictor, kind: str, path: str, size: Size | None = None) -> str:
    """Returns a few lines on what was written."""
    info, (height, width) = predictor.model.info, size or predictor.chain.resize.size
    if kind == "saved_model":
        table = f"assets.extra/{class_file.FILE_NAME}"
        with new_folder(path) as draft:
            saved_model.save(predictor, draft)
            class_file.write_class_file(f"{draft}/{table}", info)
            agreement = verify(saved_model.load(draft), predictor, (height + 9, width * 3 // 4))
        runtime, table, shape = "TensorFlow", posixpath.join(path, table), "height, width"
    elif predictor.model.tracker:
        raise ExportError(
            f"{predictor.model.title} keeps a state of varying size, which {kind} has no "
            "room for. Use --format saved_model."
        )
    else:
        table = f"{path}.{class_file.FILE_NAME}"
        require_unused(path)
        if exists(table) and not class_file.is_class_file(table):
            require_unused(table)
        module, runtime = _FILE_FORMATS[kind]
        try:
            converter = importlib.import_module(f"deeplab.export.{module}")
        except ModuleNotFoundError as error:
            fix = "onnxruntime tf2onnx" if kind == "onnx" else "ai-edge-litert"
            raise ExportError(f"{error.name} is not installed. Run: pip install {fix}") from None
        with native_log_hidden():
            with _explaining_failure(runtime):
                content = converter.convert(predictor, (height, width))
                run = converter.load(content)
            agreement = verify(run, predictor, (height, width))
        shape = f"{height}, {width}"
        class_file.write_class_file(table, info)
        write_bytes(path, content)
    bands = predictor.model.bands
    warning = (
        f"\nIt does not tile. Give it parts of about {predictor.chain.resize.size[0]} pixels, from "
        "photos that are resized as the config says."
    ) * predictor.settings.keeps_scale
    return (
        f"Wrote {path}, which takes {input_type(bands)} [{shape}, {bands.stored}]. "
        f"Its classes are in {table}\n"
        f"Reloaded in {runtime}, it agrees with the trained model on {agreement:.2%} of the pixels."
        + warning
    )


@contextlib.contextmanager
def _explaining_failure(runtime: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The converters' errors share no narrower type, and run to pages.
        cause = " ".join(str(error).split())[:300]
        raise ExportError(
            f"This model cannot be converted for {runtime} ({cause}). Use --format saved_model."
        ) from error

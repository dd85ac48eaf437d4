"""Parses a config's text, its overrides and its placeholders."""

import re
from pathlib import Path
from typing import Any

from google.protobuf import text_encoding, text_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from deeplab.config import fields
from deeplab.errors import ConfigError, suggest
from deeplab.io.files import exists, read_text
from deeplab.io.placeholders import fill
from deeplab.io.web import is_url
from deeplab.protos.config_pb2 import ExperimentOptions

_UNKNOWN_FIELD = re.compile(r'Message type "(.+?)" has no field named "(.+?)"')
_PACKAGE = Path(__file__).parents[1]


def read_config(path: str) -> ExperimentOptions:
    # A recipe's path works from any folder, as configs/ is installed inside the package.
    recipes = [str(root / path) for root in (_PACKAGE, _PACKAGE.parent)]
    places = [path, *recipes] if path.startswith("configs/") else [path]
    if not (found := next(filter(exists, places), None)):
        raise ConfigError(f"The config file {path} does not exist.")
    return parse_config(read_text(found), path)


def recipe_paths() -> list[str]:
    """Of the configs that are installed."""
    found = ((root, root.glob("configs/**/*.textproto")) for root in (_PACKAGE, _PACKAGE.parent))
    return sorted(path.relative_to(root).as_posix() for root, paths in found for path in paths)


def parse_config(text: str, path: str = "config") -> ExperimentOptions:
    try:
        return text_format.Parse(text, ExperimentOptions())
    except text_format.ParseError as error:
        line = f", line {error.GetLine()}" if error.GetLine() else ""
        raise ConfigError(f"{path}{line}: {_explain(error)}") from None


def apply_override(config: Message, override: str) -> None:
    """Applies `path.to.field=VALUE`. `name[2]` picks from a list; an empty VALUE clears."""
    path, equals, value = (part.strip() for part in override.partition("="))
    try:
        if not equals:
            raise ConfigError("Write it as path.to.field=VALUE.")
        *parents, name = path.split(".")
        for parent in parents:
            config = _descend(config, parent)
        field = _field(config.DESCRIPTOR, name)
        config.ClearField(name)
        if value:
            if field.type == field.TYPE_STRING:
                value = _quoted(value, fields.is_list(config, name))
            text_format.Merge(f"{name}: {value}", config)
    except text_format.ParseError as error:
        raise ConfigError(f"--override {override}: {_explain(error)}") from None
    except ConfigError as error:
        raise ConfigError(f"--override {override}: {error}") from None


def _field(message: Any, name: str) -> FieldDescriptor:
    if name not in message.fields_by_name:
        raise ConfigError(_no_such_field(message, name))
    return message.fields_by_name[name]


def _no_such_field(message: Any, name: str) -> str:
    return f"{message.name} has no field {name!r}. {suggest(name, list(message.fields_by_name))}"


def _descend(message: Message, step: str) -> Message:
    name, _, index = step.removesuffix("]").partition("[")
    if not _field(message.DESCRIPTOR, name).message_type:
        raise ConfigError(f"{name} has no fields of its own.")
    child = getattr(message, name)
    if not fields.is_list(message, name) and not index:
        return child
    if not (fields.is_list(message, name) and index.isdecimal() and int(index) < len(child)):
        raise ConfigError(f"{step} names no entry. Entries of a list go by {name}[0] and so on.")
    return child[int(index)]


def _quoted(value: str, is_list: bool) -> str:
    if is_list and value.startswith("[") and value.endswith("]"):
        members = re.findall(r""""[^"]*"|'[^']*'|[^,\s][^,]*""", value[1:-1])
        return f"[{', '.join(_quoted(member.strip(), False) for member in members)}]"
    return value if value[0] in "'\"" and value[0] == value[-1] else quote(value)


def quote(text: str) -> str:
    """`text` as a string literal of the text format."""
    return f'"{text_encoding.CEscape(text, as_utf8=True)}"'  # type: ignore[arg-type]


def _explain(error: text_format.ParseError) -> str:
    if unknown := _UNKNOWN_FIELD.search(str(error)):
        pool = ExperimentOptions.DESCRIPTOR.file.pool
        return _no_such_field(pool.FindMessageTypeByName(unknown[1]), unknown[2])
    return re.sub(r"^\d+:\d+ : ", "", str(error))[:300]


def fill_placeholders(config: Message) -> None:
    for _, owner, field in list(fields.walk(config)):
        if field.type == field.TYPE_STRING:
            # An address is filled in only as it is fetched, since that may be with a credential.
            texts = fields.values_of(owner, field.name)
            filled = [text if is_url(fill(text)) else fill(text) for text in texts]
            if fields.is_list(owner, field.name):
                getattr(owner, field.name)[:] = filled
            else:
                setattr(owner, field.name, filled[0])

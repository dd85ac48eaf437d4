"""Fields of a protobuf message, addressed by dotted paths."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message


def is_list(message: Message, name: str) -> bool:
    # Repeated fields are the only ones without presence in proto2.
    return not message.DESCRIPTOR.fields_by_name[name].has_presence


def walk(message: Message, prefix: str = "") -> Iterator[tuple[str, Message, FieldDescriptor]]:
    """(path, owner, field) of every field that is set and is not itself a message."""
    for field, value in message.ListFields():
        path = prefix + field.name
        if not field.message_type:
            yield path, message, field
        elif is_list(message, field.name):
            for number, member in enumerate(value):
                yield from walk(member, f"{path}[{number}].")
        else:
            yield from walk(value, f"{path}.")


def differences(first: Message, second: Message) -> list[tuple[str, Any, Any]]:
    """(path, first's value, second's value) wherever they differ, defaults filled in."""
    values: dict[str, list[Any]] = {}
    for side, message in enumerate((first, second)):
        for path, owner, field in walk(message):
            values.setdefault(path, [field.default_value] * 2)[side] = getattr(owner, field.name)
    return [(path, old, new) for path, (old, new) in values.items() if old != new]


def values_of(message: Message, name: str) -> list[Any]:
    value = getattr(message, name)
    return list(value) if is_list(message, name) else [value]


def is_changed(message: Message, name: str) -> bool:
    """Whether a field asks for anything but the default."""
    field = message.DESCRIPTOR.fields_by_name[name]
    if is_list(message, name):
        return bool(getattr(message, name))
    if field.message_type:
        return message.HasField(name)
    return getattr(message, name) != field.default_value


def show(value: Any) -> str:
    """A value as the user would have typed it: 0.1, not 0.10000000149011612."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else repr(value)

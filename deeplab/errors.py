"""Mistakes that the user can correct. Entry points print them without a traceback."""

import contextlib
import difflib
import re
from collections.abc import Collection, Iterable, Iterator

_LOGIN = re.compile(r"(?<=://)[^/\s?#]+(?=@)")
_QUERY = re.compile(r"""(https?://[^\s"?]*\?)([^\s"#]*[^\s"#:.,')])""", re.IGNORECASE)
_QUERY_VALUE = re.compile(r"([^&=]*=)?([^&]*)")


def redact(text: str) -> str:
    """Takes the login and the query's values out of every address: they may be credentials."""

    def hidden(value: str) -> str:
        return value if re.fullmatch(r"(\$\{\w+\}:?)*", value) else "${SECRET}"

    def query(match: re.Match[str]) -> str:
        return match[1] + _QUERY_VALUE.sub(lambda m: (m[1] or "") + hidden(m[2]), match[2])

    return _QUERY.sub(query, _LOGIN.sub(lambda match: hidden(match[0]), text))


class UserError(ValueError):
    """Its message names the file or field, the value and the fix, and holds no credential."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class ConfigError(UserError):
    """A mistake in the experiment file or the flags."""


class DataError(UserError):
    """A photo, label or record that cannot be used."""


class StorageError(UserError):
    """A disk or bucket that did not do as asked. That says nothing about what it holds."""


class WeightsError(UserError):
    """Weights that are absent, damaged, or made for another model."""


class DamagedError(WeightsError):
    """A checkpoint that cannot be read whole, or that holds NaN."""


class TrainingError(UserError):
    """A job that cannot go on with its present settings."""


class ExportError(UserError):
    """A model that cannot be written faithfully in some format."""


@contextlib.contextmanager
def error_context(culprit: str) -> Iterator[None]:
    """Puts the field or file at fault before the message of any `UserError` inside."""
    try:
        yield
    except UserError as error:
        raise type(error)(f"{culprit}: {error}") from None


def suggest(value: str, choices: Collection[str], or_else: str | None = None) -> str:
    """A sentence that offers the nearest choice. If none is near, `or_else` or all of them."""
    if close := difflib.get_close_matches(value, choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Use one of: {', '.join(sorted(choices))}." if or_else is None else or_else


def some_of(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest

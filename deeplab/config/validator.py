"""Collects everything that is wrong with a config, so that one run reports it all."""

import dataclasses
from collections.abc import Collection
from typing import Any

from deeplab.config import fields
from deeplab.errors import ConfigError, suggest


@dataclasses.dataclass(frozen=True)
class ConfigValidator:
    """Checks one message. `validator["child"]` shares its lists of errors and notes."""

    options: Any
    path: str = ""
    errors: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    def __getitem__(self, name: str) -> "ConfigValidator":
        return dataclasses.replace(
            self, options=getattr(self.options, name), path=f"{self.path}{name}."
        )

    def each(self, name: str) -> list["ConfigValidator"]:
        return [
            dataclasses.replace(self, options=member, path=f"{self.path}{name}[{number}].")
            for number, member in enumerate(getattr(self.options, name))
        ]

    def refuse(self, name: str, reason: str) -> None:
        self.errors.append(f"{self.path}{name}: {reason}")

    def require(self, condition: object, name: str, reason: str) -> None:
        if not condition:
            self.refuse(name, reason)

    def present(self, *names: str) -> None:
        for name in names:
            is_set = any(field.name == name for field, _ in self.options.ListFields())
            self.require(is_set, name, "is missing.")

    def choice(self, name: str, choices: Collection[str]) -> None:
        value = getattr(self.options, name)
        problem = f"{value!r} is not known." if value else "is missing."
        self.require(value in choices, name, f"{problem} {suggest(value, choices)}")

    def reject_if_set(self, reason: str, *names: str) -> None:
        """Refuses fields that ask for something that will not happen."""
        for name in names:
            if fields.is_changed(self.options, name):
                self.refuse(name, f"has no effect {reason}. Remove it.")

    def warn_if_set(self, reason: str, *names: str) -> None:
        """Like `reject_if_set`, but only tells: for leftovers that DeepLab2's own configs carry."""
        changed = [self.path + name for name in names if fields.is_changed(self.options, name)]
        self.notes.extend(f"{path} has no effect {reason}." for path in changed)

    def raise_errors(self) -> None:
        if self.errors:
            raise ConfigError("\n".join(dict.fromkeys(self.errors)))

"""Reads pickles of plain data. It imports nothing and calls nothing but what it is handed.

`pickle.Unpickler`, even with `find_class` restricted, allocates whatever size a file states, sets
attributes on whatever it was given, and hashes keys of any depth. This works through the opcodes
instead, with time and memory in proportion to the file.
"""

import pickletools
from collections.abc import Callable, Mapping
from typing import Any

from deeplab.errors import WeightsError

_MOST_OPCODES = 20_000_000  # The largest models' checkpoints have about one million.
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = ("INT", "LONG", "FLOAT", "STRING", "UNICODE", "BYTES", "BYTEARRAY")


class _Machine:
    """Sets are read as lists, as nothing here looks into one."""

    def __init__(self, names: Mapping[str, Any], persistent: Callable[[Any], Any]) -> None:
        self._names, self._persistent = names, persistent
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def run(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                self._marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "TUPLE" | "FROZENSET":
                stack.append(tuple(self._since_mark()))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._last(int(opcode[-1]))))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                members = self._last(1) if opcode == "APPEND" else self._since_mark()
                list.extend(stack[-1], members)
            case "SETITEM" | "SETITEMS":
                flat = self._last(2) if opcode == "SETITEM" else self._since_mark()
                dict.update(stack[-1], plain_dict(zip(flat[::2], flat[1::2], strict=True)))
            case "GLOBAL":
                stack.append(self._look_up(*argument.split(" ")))
            case "STACK_GLOBAL":
                stack.append(self._look_up(*self._last(2)))
            case "REDUCE":
                function, arguments = self._last(2)
                stack.append(function(*arguments))
            case "BUILD":  # Only attributes, such as the `_metadata` of a state dict.
                stack.pop()
            case "BINPERSID":
                stack.append(self._persistent(stack.pop()))
            case _ if opcode in _CONSTANTS:
                stack.append(_CONSTANTS[opcode])
            case _ if any(kind in opcode for kind in _LITERALS):
                stack.append(argument)
            case _:
                raise WeightsError(
                    f"it uses the pickle opcode {opcode}, which plain data does not."
                )

    def _last(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _since_mark(self) -> list[Any]:
        return self._last(len(self.stack) - self._marks.pop())

    def _look_up(self, module: str, name: str) -> Any:
        if (path := ".".join([module, name])) not in self._names:
            raise WeightsError(
                f"it names {path[:100]!r}, which is neither a tensor nor a plain container, so it "
                "is not loaded. Save only the state dict, or use safetensors."
            )
        return self._names[path]


def plain_dict(pairs: Any = ()) -> dict[Any, Any]:
    """Entries whose keys are containers are left out: no tensor goes by such a name."""
    return {key: value for key, value in pairs if isinstance(key, str | int)}


def load_plain(file: Any, names: Mapping[str, Any], persistent: Callable[[Any], Any]) -> Any:
    """The next pickle of `file`, whose `read` must stop at its end.

    `names` gives the meaning of each allowed "module.name", and `persistent` that of references
    to data outside the pickle. A malformed pickle raises one of `MALFORMED`.
    """
    machine = _Machine(names, persistent)
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        if count > _MOST_OPCODES:
            raise WeightsError(f"it has more than {_MOST_OPCODES:,} pickle opcodes.")
        machine.run(opcode.name, argument)
    return machine.stack.pop()


MALFORMED = (ValueError, TypeError, LookupError, OverflowError)

"""The errors that users can cause, and the argument checks that every package shares."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Argument:
    """An argument that a message names. A command words it as a flag, and a view as a control.

    Attributes:
        name: The Python keyword.
        value: A value to suggest, `...` for any value, or None for the bare name.
        python: How Python says it, where that is not `name=value`.
    """

    name: str
    value: object = None
    python: str = ""

    def __str__(self) -> str:
        if self.python or self.value is None:
            return self.python or self.name
        return f"{self.name}={'...' if self.value is ... else repr(self.value)}"


@dataclass(frozen=True)
class Function:
    """A function on `av` that a message points to. A command words it as a command."""

    name: str

    def __str__(self) -> str:
        return f"av.{self.name}"


Mention = Argument | Function
Wording = Callable[[Mention], str]


class AscvizError(ValueError):
    """Bad input. The message gives the cause and what to do about it.

    It is given in pieces: text, and the arguments and functions that it mentions. To add to
    another error's message, pass that error as a piece.

    Example:
        >>> error = AscvizError("It states no type. Give ", Argument("dtype", "int8"), ".")
        >>> print(error)
        It states no type. Give dtype='int8'.
        >>> error.worded(lambda argument: f"--{argument.name}")
        'It states no type. Give --dtype.'
    """

    def __init__(self, *pieces: "str | Mention | AscvizError") -> None:
        flat = (x.args if isinstance(x, AscvizError) else (x,) for x in pieces)
        super().__init__(*(piece for each in flat for piece in each))

    @property
    def arguments(self) -> tuple[str, ...]:
        """The names of the arguments that the message mentions."""
        return tuple(piece.name for piece in self.args if isinstance(piece, Argument))

    def worded(self, wording: Wording) -> str:
        """The message, with each mention in a front end's own words."""
        return "".join(wording(x) if isinstance(x, Mention) else str(x) for x in self.args)

    def renamed(self, **names: str) -> "AscvizError":
        """The error with other names for its arguments, as a caller that passed them on has."""
        return AscvizError(
            *(
                replace(x, name=names.get(x.name, x.name)) if isinstance(x, Argument) else x
                for x in self.args
            )
        )

    def __str__(self) -> str:
        return self.worded(str)


class TilingError(AscvizError):
    """No legal tiling meets the request. The message names the rule that is broken."""


class FileFormatError(AscvizError):
    """A file or pasted text cannot be read as what was asked for."""


class AscvizWarning(UserWarning):
    """The call worked, but rests on something that the vendor's pages leave in doubt."""


class RoundedTextWarning(AscvizWarning):
    """A tensor was read from text whose digits are too few to give its bits."""


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's own. `ascviz --help` must not wait for NumPy to be imported."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def check_choice(name: str, value: T, choices: Collection[T]) -> T:
    """Return `value`, or raise an error that lists the choices."""
    value = _plain(value)
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        listed = ", ".join(repr(choice) for choice in choices)
        given = Argument(name, value, f"{name}={value!r}")
        raise AscvizError(given, f" is not known. Choose from {listed}.")
    return value


def check_int(name: str, value: object, low: int = 1, high: int | None = None) -> int:
    """Return `value` as an int, or raise unless it is a whole number from `low` to `high`."""
    if type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool)):
        number = int(value)
        if number >= low and (high is None or number <= high):
            return number
    wanted = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
    raise AscvizError(Argument(name), f" must be a whole number {wanted}, but it is {value!r}.")


def check_pair(name: str, pair: object, lengths: Sequence[int]) -> tuple[int, int]:
    """Return two indices, each below its length."""
    indices = as_list(pair, 2) if isinstance(pair, tuple | list) or hasattr(pair, "ndim") else []
    if len(indices) != 2:
        raise AscvizError(
            Argument(name), f" must be a pair of indices, such as (0, 5), not {pair!r}."
        )
    first, second = (check_int(f"{name}[{i}]", indices[i], 0, lengths[i] - 1) for i in (0, 1))
    return first, second


def check_flag(name: str, value: object) -> bool:
    """Return a switch as a bool. A string such as "false" is refused, not taken as true."""
    if not isinstance(_plain(value), int) or value not in (0, 1):
        raise AscvizError(Argument(name), f" must be True or False, but it is {value!r}.")
    return bool(value)


def as_list(values: object, limit: int) -> list[Any]:
    """The items of a collection, or none if it is no collection or has more than `limit`."""
    if not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        return []
    listed = list(islice(values, limit + 1))
    return listed if len(listed) <= limit else []


def check_counts(name: str, values: object, limit: int) -> tuple[int, ...]:
    """Return 1 to `limit` positive whole numbers as a tuple."""
    if not (listed := as_list(values, limit)):
        raise AscvizError(
            Argument(name), f" must list 1 to {limit:,} whole numbers, such as [1, 2, 16]."
        )
    return tuple(check_int(f"Each of {name}", value) for value in listed)

"""The decorator that has a public function note its call on the result."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from inspect import signature
from typing import Any, NamedTuple, ParamSpec, Self, TypeVar

from .. import acl
from ..result import Result
from .keeping import Keeper, described
from .watching import CALL, Watch

P = ParamSpec("P")
R = TypeVar("R")

# What a recorded call does inside is its own business.
_is_inside: ContextVar[bool] = ContextVar("is_inside", default=False)


class Parameters(NamedTuple):
    """The names of a function's positional arguments, and all of its defaults."""

    places: tuple[str, ...]
    defaults: dict[str, Any]

    @classmethod
    def of(cls, function: Callable[..., object]) -> Self:
        listed = [x for x in signature(function).parameters.values() if x.name != "self"]
        return cls(
            tuple(x.name for x in listed if x.kind < x.VAR_POSITIONAL),
            {x.name: x.default for x in listed if x.default is not x.empty},
        )


@dataclass(eq=False)
class RecordedCall:
    """A call of a public function or method.

    Attributes:
        name: A path under `av`, such as "ops.softmax.diagnose", or a method, as ".at_level".
        args, keywords: The arguments. Their arrays are the caller's, each with one of `watches`.
        options: The runtime options, from `acl.options_set`.
        receiver: For a method of a result, the call that made that result.
    """

    name: str
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    parameters: Parameters
    options: Mapping[str, Mapping[str, int]]
    watches: Sequence[Watch] = ()
    receiver: "RecordedCall | None" = None

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that were given, by name. One that has no name gets its number."""
        names = [*self.parameters.places, *(f"input{n}" for n in range(len(self.args)))]
        return dict(zip(names, self.args, strict=False)) | self.keywords

    @property
    def defaults(self) -> dict[str, Any]:
        """Those that were left out."""
        given = self.arguments
        return {name: x for name, x in self.parameters.defaults.items() if name not in given}

    @property
    def chain(self) -> list["RecordedCall"]:
        """The function's call, then those of the methods, with this one last."""
        return [*(self.receiver.chain if self.receiver else []), self]


def call_of(result: object) -> RecordedCall | None:
    """The call that made a result. One changed with `dataclasses.replace` has none."""
    call: RecordedCall | None = getattr(result, "__dict__", {}).get(CALL)
    return call


def set_call(result: Result, call: RecordedCall | None) -> None:
    vars(result)[CALL] = call


def note_call(result: Result, name: str, /, *args: object, **keywords: object) -> None:
    """For what `recorded` cannot decorate, such as a `with` block. None is left out."""
    given = {key: value for key, value in keywords.items() if value is not None}
    recorded(name)(lambda *_, **__: result)(*args, **given)


def seed_of(result: Any) -> dict[str, object]:
    """For `settled`, where None draws a seed."""
    return {"seed": result.seed}


def recorded(
    name: str,
    *,
    unkept: Collection[str] = (),
    settled: Callable[[Any], Mapping[str, object]] | None = None,
    read: Callable[[Any], object] | None = None,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Have a function's result remember the call.

    Args:
        name: As in `RecordedCall`. A method's object is a result, or else has a `path` under `av`
            and the `parameters` that take the method's other arguments, as an operator does.
        unkept: Arguments to describe but not to keep, such as a path or the text of a log.
        settled: From the result, the arguments that the call left to chance or to the host.
        read: Turns the first argument, a path, into contents that the function also takes.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        own = Parameters.of(function)

        def noted(result: Result, args: list[Any], keywords: dict[str, Any]) -> RecordedCall | None:
            path, parameters, receiver = name, own, None
            owner = args.pop(0) if name.startswith(".") else None
            if isinstance(owner, Result):
                if (receiver := call_of(owner)) is None:
                    return None
                if owner.saved_remarks:
                    vars(result)["_remarks"] = owner.saved_remarks
            elif owner is not None:
                path, passed = owner.path + name, owner.parameters
                parameters = Parameters(own.places + passed.places, own.defaults | passed.defaults)

            given = dict(zip(own.places, args, strict=False)) | keywords
            changes = {key: described(given[key]) for key in unkept if given.get(key) is not None}
            for key, value in {**changes, **(settled(result) if settled else {})}.items():
                if key in own.places[: len(args)]:
                    args[own.places.index(key)] = value
                elif key in keywords or own.defaults.get(key, value) != value:
                    keywords[key] = value

            keeper = Keeper()
            kept = tuple(map(keeper.kept, args)), {k: keeper.kept(x) for k, x in keywords.items()}
            return RecordedCall(
                path, *kept, parameters, acl.options_set(), keeper.watches, receiver
            )

        @wraps(function)
        def recording(*args: Any, **keywords: Any) -> R:
            if _is_inside.get():
                return function(*args, **keywords)
            if read and (args or own.places[0] in keywords):
                args = (read(args[0] if args else keywords.pop(own.places[0])), *args[1:])
            token = _is_inside.set(True)
            try:
                result = function(*args, **keywords)
            finally:
                _is_inside.reset(token)
            # A method may give back its own object, or one that it made before.
            if isinstance(result, Result) and call_of(result) is None:
                set_call(result, noted(result, list(args), keywords))
            return result

        return recording

    return decorate

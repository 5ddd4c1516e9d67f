"""Tensors as NumPy, torch and Python print them, with any other output around them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from ..errors import FileFormatError
from .digits import NUMBER, Written, check_length

MAX_AXES = 32

_BRACKETS = re.compile(rf"\[(?:[\s\[\],]++|\.\.\.|(?:{NUMBER})(?![^\s\],]))*+")
_CALL = re.compile(r"(?:tensor|array)\(\s*$")
_LINE_END = re.compile(r"[^\S\n]*+[),;]?[^\S\n]*+(?:\n|\Z)")
_DTYPE = re.compile(r"[^()]{0,80}?dtype=['\"]?([\w.]+)")


def holds_printed_tensor(text: bytes) -> bool:
    return any(True for _ in _printouts(text.decode(errors="replace")))


def printed_tensors(data: bytes, name: str) -> dict[str, Callable[[], Written]]:
    """Each printed tensor, under its number."""
    check_length(data, name)
    text = data.decode(errors="replace")
    spans = list(_printouts(text))
    for start, stop in spans:
        if text.count("[", start, stop) != text.count("]", start, stop):
            raise FileFormatError(
                f"{_where(text, start, name)} is cut off, or has other text inside it, such as a "
                "prefix on each line. Copy the whole tensor and nothing else."
            )
    return {str(number): partial(_read, text, *span, name) for number, span in enumerate(spans)}


def _where(text: str, start: int, name: str) -> str:
    line = text.count("\n", 0, start) + 1
    return f"{name} has a tensor on line {line:,} that"


def _is_call(text: str, start: int) -> bool:
    return bool(_CALL.search(text, max(start - 16, 0), start))


def _printouts(text: str) -> Iterator[tuple[int, int]]:
    """Where tensors lie. Brackets in the middle of a line, such as a log's [0], are not one."""
    for run in _BRACKETS.finditer(text):
        depth, start = 0, run.start()
        for bracket in re.finditer(r"[\[\]]", run[0]):
            at = run.start() + bracket.start()
            start = at if depth == 0 and bracket[0] == "[" else start
            depth += 1 if bracket[0] == "[" else -1
            if depth <= 0:
                is_argument = text[start - 1 : start] == "("
                ends_line = _LINE_END.match(text, at + 1) and not is_argument
                if _is_call(text, start) or ends_line or depth < 0:
                    yield start, at + 1
                depth = 0
        if depth and (_is_call(text, start) or text.startswith("[[", start)):
            yield start, run.end()


def _read(text: str, start: int, stop: int, name: str) -> Written:
    body, where = text[start:stop], _where(text, start, name)
    if "..." in body:
        raise FileFormatError(
            f"{where} was printed with ... in place of most values. Save it with np.save or "
            "torch.save, or print it after set_printoptions(threshold=sys.maxsize)."
        )
    numbers = re.findall(r"[^\s\[\],]+", body)
    stated = _DTYPE.match(text, stop) if _is_call(text, start) else None
    dtype = stated[1] if stated else None
    if numbers and set(numbers) <= {"True", "False"}:
        numbers, dtype = [str(int(each == "True")) for each in numbers], "bool"
    # torch names every float type but its default.
    is_torch = text.endswith("tensor(", 0, start)
    try:
        return Written(numbers, _shape(body), dtype, "float32" if is_torch else None, True)
    except ValueError:
        raise FileFormatError(f"{where} has rows of different lengths. Copy it again.") from None


def _shape(body: str) -> tuple[int, ...]:
    """The extent at each depth of brackets. Raises ValueError unless all agree."""
    extents: dict[int, set[int]] = defaultdict(set)
    open_counts = [0]
    for piece in re.findall(r"[\[\]]|[^\[\]]+", body):
        if piece == "[":
            open_counts[-1] += 1
            open_counts.append(0)
        elif piece == "]":
            extents[len(open_counts)].add(open_counts.pop())
        else:
            open_counts[-1] += len(piece.replace(",", " ").split())
    if len(extents) > MAX_AXES or any(len(each) > 1 for each in extents.values()):
        raise ValueError("ragged")
    return tuple(extents[depth].pop() for depth in sorted(extents))

"""Tables of numbers, as np.savetxt, pandas and spreadsheets write them."""

import csv
import re
from collections.abc import Iterator

from ..errors import Argument, FileFormatError
from .digits import NUMBER, Written, check_length

Row = tuple[int, list[str]]

_SNIFFED_BYTES = 1 << 16
_MAX_TITLE_ROWS = 4
_NUMBER = re.compile(NUMBER)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
_BEGINS_AS_NUMBER = re.compile(r"[-+(]?\.?\d")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_INDEX_NAMES = ("", "Unnamed: 0", "index")


def is_table(text: bytes) -> bool:
    """Whether text begins as rows of numbers, under a few lines of titles at most."""
    head = text[:_SNIFFED_BYTES].decode(errors="replace")
    if len(text) > _SNIFFED_BYTES:
        head = head[:-32].rstrip("+-eEinafINAF")  # The last number may be cut.
    numeric = [_is_numeric(re.split(r"[\s,;\"]+", line)) for _, line in _lines(head)]
    if "[" in re.sub("#.*", "", head) or "DumpTensor" in head:
        return False
    return any(numeric) and all(numeric[min(numeric.index(True), _MAX_TITLE_ROWS) :])


def read_table(text: bytes, name: str, count: int | None = None) -> Written:
    """The numbers of a table. One row or column is flat, as np.loadtxt has it.

    Args:
        count: How many values are expected. It settles whether 0, 1, 2, ... are labels.
    """
    check_length(text, name)
    rows = _rows(list(_lines(text.decode(errors="replace"))))
    first = next((at for at, (_, cells) in enumerate(rows) if _is_numeric(cells)), len(rows))
    if not rows:
        raise FileFormatError(f"{name} has no row of numbers.")
    for line, cells in rows[:first]:
        # A row of values with one bad cell must not pass for a title.
        is_values = 2 * sum(map(bool, map(_BEGINS_AS_NUMBER.match, cells))) >= len(cells)
        if line == rows[-1][0] or (is_values and len(cells) == len(rows[-1][1])):
            raise _no_number(name, line, cells)
    titles, rows = rows[:first], rows[first:]
    rows = _without_labels(rows, titles[-1][1] if titles else None, name, count)
    width = len(rows[0][1])
    for line, cells in rows:
        if len(cells) != width:
            raise FileFormatError(
                f"{name} has {len(cells):,} values on line {line:,}, and {width:,} on line "
                f"{rows[0][0]:,}. It is cut off, or its rows are wrapped: save one row a line."
            )
    numbers = _with_points([cell for _, cells in rows for cell in cells], name)
    shape = (len(rows), width) if min(len(rows), width) > 1 else (len(numbers),)
    try:
        return Written(numbers, shape)
    except ValueError:
        line, cells = next(row for row in rows if not _is_numeric(row[1]) or "" in row[1])
        raise _no_number(name, line, cells) from None


def _no_number(name: str, line: int, cells: list[str]) -> FileFormatError:
    odd = next((cell for cell in cells if not _is_numeric([cell])), "")
    found = f"{odd[:40]!r}, which is no number" if odd else "an empty cell. Write NaN as nan"
    return FileFormatError(f"Line {line:,} of {name} has {found}.")


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that hold something, with their numbers."""
    for number, line in enumerate(text.replace("\u2212", "-").splitlines(), 1):
        line = re.sub(r"(?:^|\s)#(?![A-Z/0]+[!?]|N/A).*", "", line) if "#" in line else line
        if line.strip(' \t,;"\x1a') and not line.startswith(("sep=", "```")):
            yield number, line


def _is_numeric(cells: list[str]) -> bool:
    return all(not x or _NUMBER.fullmatch(x) or _DECIMAL_COMMA.fullmatch(x) for x in cells)


def _rows(lines: list[tuple[int, str]]) -> list[Row]:
    last = lines[-1][1].strip() if lines else ""
    delimiter = next((mark for mark in ";\t," if mark in last), None)
    if delimiter is None:
        return [(number, line.replace('"', "").split()) for number, line in lines]
    try:
        split = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True)
        table = [[cell.strip() for cell in cells] for cells in split]
    except csv.Error as error:
        raise FileFormatError(f"This table cannot be split into cells: {error}.") from error
    # A delimiter after every row's last value opens no column.
    while all(cells and not cells[-1] for cells in table[-_MAX_TITLE_ROWS:]):
        table = [cells[:-1] if cells and not cells[-1] else cells for cells in table]
    return [(number, cells) for (number, _), cells in zip(lines, table, strict=False)]


def _counts_up(cells: list[str]) -> bool:
    return cells == [str(index) for index in range(len(cells))]


def _without_labels(
    rows: list[Row], header: list[str] | None, name: str, count: int | None
) -> list[Row]:
    """Drop the column numbers and the row numbers that pandas adds."""
    top = rows[0][1]
    if header is None and len(rows) > 1 and not top[0] and _counts_up(top[1:]):
        header, rows = top, rows[1:]
    if header is not None and len(header) == len(top) > 1 and header[0] in _INDEX_NAMES:
        return [(line, cells[1:]) for line, cells in rows]
    if count == len(rows) * len(top):
        return rows
    if header is None and len(rows) > 1 and _counts_up(top):
        # Values are written alike, so bare integers above decimal points are labels.
        below = [cell for _, cells in rows[1:] for cell in cells]
        if count == len(below) or not any(cell.lstrip("-").isdecimal() for cell in below):
            return rows[1:]
        if len(top) > 2 and not _counts_up(top + below):
            raise _ambiguous(name, "first row")
    if header and len(top) > 1 and len(rows) > 2 and _counts_up([cells[0] for _, cells in rows]):
        if count != len(rows) * (len(top) - 1):
            raise _ambiguous(name, "first column")
        return [(line, cells[1:]) for line, cells in rows]
    return rows


def _ambiguous(name: str, part: str) -> FileFormatError:
    return FileFormatError(
        f"The {part} of {name} is 0, 1, 2, ..., which may be labels or values. Give the ",
        Argument("shape"),
        ", or save it without labels.",
    )


def _with_points(cells: list[str], name: str) -> list[str]:
    """Cells with decimal commas turned into points."""
    commas = [cell for cell in cells if "," in cell]
    if commas and (all(map(_THOUSANDS.fullmatch, commas)) or any("." in x for x in cells)):
        raise FileFormatError(
            f"{name} has {commas[0][:40]!r}, whose comma may mark decimals or thousands. Save it "
            "with decimal points and no grouping."
        )
    return [cell.replace(",", ".") for cell in cells] if commas else cells

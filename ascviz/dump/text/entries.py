"""From a header and its list of values to a Record."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...hardware import FORMATS, Array, Format
from ...wording import counted
from ..reading import Reading
from ..record import Record, absent_cells, padded_to, with_absent
from .body import GAP, Body, find_body
from .headers import Header
from .numbers import read_numbers
from .placing import Placed, place, placeholders

_FRACTION = re.compile(rb"\d\.(?!\.)|[a-zA-Z]")


class Entry(NamedTuple):
    """A record at an offset of the log, and what it lost."""

    start: int
    record: Record
    loss: str | None = None


class Listing(NamedTuple):
    """A record whose numbers are still text.

    Attributes:
        core: Its type and number, from the header or the last DumpHead.
        window: The shape in pypto's label.
    """

    header: Header
    body: Body | None
    placed: Placed
    format: Format
    six_decimals: bool
    core: tuple[str | None, int | None]
    window: tuple[int, ...] | None

    @property
    def unfinished(self) -> bool:
        """Whether its values are missing or never close, so that they may come later."""
        body = self.body
        return bool(self.placed.loss) and not (body and (body.closed or GAP in body.text))


def read_listing(
    data: bytes,
    header: Header,
    limit: int,
    plog: bool,
    core: tuple[str | None, int | None],
    window: tuple[int, ...] | None,
) -> Listing:
    """Find and place the values after a header. The next header is at `limit`."""
    fields = header.fields
    body, notice = find_body(data, header.end, limit, fields.size, fields.format)
    format = fields.format or guess_format(body.text if body else b"0.0")
    # The first dialect prints six significant digits, and CATLASS enough for every bit.
    own_style = fields.type_name.startswith("DT_") or fields.core is not None
    six_decimals = bool(body and body.six_decimals) and not own_style
    placed = place(body, fields.size, notice, plog)
    return Listing(header, body, placed, format, six_decimals, header.core or core, window)


def guess_format(text: bytes) -> Format:
    """Every float type is widened to float32 for printing, so that holds any of them."""
    return FORMATS["float32" if _FRACTION.search(text) else "int64"]


def read_entries(listings: Sequence[Listing], source: str, reading: Reading) -> Iterator[Entry]:
    """The records. Lists of one type are read as one, since small ones would be all overhead."""
    alike = defaultdict(list)
    for listing in listings:
        alike[listing.format.name, listing.six_decimals].append(listing)
    for (name, six_decimals), group in alike.items():
        text = b",".join([each.placed.head for each in group if each.placed.head_count])
        values, start = read_numbers(text, FORMATS[name], six_decimals), 0
        for listing in group:
            end = start + listing.placed.head_count
            yield _entry(listing, values[start:end], source, reading)
            start = end


def _entry(listing: Listing, values: Array, source: str, reading: Reading) -> Entry:
    header, body, placed, format, six_decimals, (core_type, core), window = listing
    fields, loss = header.fields, placed.loss
    if isinstance(values, np.ma.MaskedArray):
        values, loss = _with_bad_tokens(listing, values)
    if placed.length != len(values) or placed.tail:
        tail = read_numbers(placed.tail, format, six_decimals) if placed.tail else None
        length = len(values) + 1 if placed.length is None else placed.length
        values = reading.padded(values, length, tail)
    if body and not loss and not fields.format:
        loss = f"its data type is not {'known' if fields.type_name else 'given'}: read as {format}"
    rounded = body is not None and not format.is_integer and fields.core is None
    record = Record(
        values,
        desc=header.desc,
        position=fields.position,
        core=core,
        core_type=core_type,
        addr=header.addr,
        shape=placed.shape or window or fields.shape or None,
        dump_size=fields.size if fields.size is not None or fields.shape or loss else placed.length,
        layout="ND" if window else None,
        source=source,
        decimals=6 if rounded and six_decimals else None,
        digits=6 if rounded and not six_decimals else None,
    )
    return Entry(header.start, record, loss)


def _with_bad_tokens(listing: Listing, values: Array) -> tuple[Array, str | None]:
    placed, bad = listing.placed, absent_cells(values)
    plain, loss = np.asarray(values), placed.loss
    if not bad.any():
        return plain, loss
    if placed.fragile:
        return plain[: int(bad.argmax())], loss or "values after a garbled one have no known place"
    if not loss and (garbled := int(bad.sum()) - placeholders(placed.head)) > 0:
        loss = f"{counted(garbled, 'value')} could not be read"
        if listing.body and listing.body.interrupted:
            loss += ", as other text may have cut into a number"
    return with_absent(plain, bad), loss


def read_list(text: bytes, format: Format) -> tuple[Array, tuple[int, ...] | None]:
    """The values and shape of a list in brackets that stands alone."""
    placed = place(find_body(text, 0, len(text), None, format)[0], None, None, plog=False)
    values = read_numbers(placed.head, format)[: placed.head_count]
    return padded_to(values, placed.length or placed.head_count + 1), placed.shape

"""The cause that a sum's terms amount to, with the numbers that lead to the line of code."""

from dataclasses import replace

import numpy as np

from ....hardware import FRACTAL, Array
from ....wording import first_few
from ...evidence import Product
from ..account import Claim, Place, span
from ..memory import Addressing, OperandMemory
from ..patch import Patch
from .addresses import spilled
from .stretches import runs_of
from .summed import Summed, Terms

_PADDED_TO = 16, 32, 64, 128, 256, 512


def paddings(product: Product) -> list[int]:
    """How many K indices a kernel would add by rounding K up to a fractal or a chunk."""
    return sorted({-product.k % unit for unit in (product.dtype.c0, *_PADDED_TO)} - {0})


def stretches_of_k(ks: Array) -> str:
    """As "K 64:128", or "K 31, 63, 95 and 5 more"."""
    return "K " + first_few([span(run) for run in runs_of(ks)])


def claims(summed: Summed, patch: Patch, place: Place, is_whole: bool = True) -> list[Claim]:
    """`is_whole` unless there is more to the error than these terms."""
    found = []
    if summed.strays:
        cause, words = _of_strays(summed, patch, place)
        found.append((cause, words if is_whole else f"{words}, which is only part of the error"))
    elif (summed.times != 1).any():
        found.append(_of_counts(summed, patch))
    is_one_slip = (summed.times == summed.bias_times).all()
    if summed.bias_times != 1 and not is_one_slip:
        times = summed.bias_times
        found.append(
            ("bias", f"the bias was added {times} times" if times else "the bias is missing")
        )
    return [Claim(cause, place.saying(words)) for cause, words in found]


def _of_counts(summed: Summed, patch: Patch) -> tuple[str, str]:
    times, k = summed.times, len(summed.times)
    lost, repeated = np.flatnonzero(times == 0), np.flatnonzero(times > 1)
    if len(lost) == k:
        return "tile-missing", "no term was summed"
    if times.min() == times.max():
        return "stale-output", f"the product was summed {times[0]} times, as if C was not zeroed"
    if not len(repeated) and lost[0] == k - len(lost):
        words = f"the last {len(lost):,} of {k:,} K indices were dropped"
        if lost[0] == k // FRACTAL * FRACTAL:
            words += f", which is the part past the last multiple of {FRACTAL}"
        return "k-tail", words
    tiling = patch.search.evidence.tiling
    if tiling and tiling.split_k > 1 and not len(repeated):
        ends = {min(x + tiling.single_core_k, k) for x in range(0, k, tiling.single_core_k)}
        if len(runs := runs_of(lost)) > 1 and {int(run[-1]) + 1 for run in runs} <= ends:
            return "k-tail", f"the end of each K slice was dropped: {stretches_of_k(lost)}"
    if not len(lost) and _is_stale_padding(repeated, patch.product):
        return "k-padding", (
            f"K = {k:,} was summed as {k + len(repeated):,}, and the padding still held "
            f"{stretches_of_k(repeated)} from an earlier chunk"
        )
    parts = []
    for count in np.unique(times[times != 1]):
        ks = np.flatnonzero(times == count)
        what = {0: "left out", 2: "summed twice"}.get(int(count), f"summed {count} times")
        parts.append(f"{stretches_of_k(ks)} {'was' if len(runs_of(ks)) == 1 else 'were'} {what}")
    return "k-chunk", ", and ".join(parts[:3])


def _is_stale_padding(repeated: Array, product: Product) -> bool:
    """Whether a stretch lies where the padding would, in a buffer that an earlier chunk filled."""
    k = product.k
    is_stretch = len(runs_of(repeated)) == 1 and (k - repeated[0]) % FRACTAL == 0
    return bool(is_stretch and len(repeated) in paddings(product) and repeated[-1] < k - 1)


def _of_strays(summed: Summed, patch: Patch, place: Place) -> tuple[str, str]:
    longest = max(len(x.ks) for x in summed.strays)
    terms = next(x for x in summed.strays if 4 * len(x.ks) >= longest)
    memories, k = patch.memories, len(summed.times)
    moved = [side for side in (0, 1) if terms.pair[side] != memories[side].right]
    lines = place.rows[0], place.cols[0]
    if terms.pair == spilled(memories):
        n = place.shape[1]
        return "stride", (
            f"the outputs are columns {n:,} and up of the row above: the last tile was not cut "
            f"short at N = {n:,}, and ran into the next row"
        )
    is_whole_tile = (
        terms.is_extra and len(terms.ks) == k and all(map(_is_tile, memories, terms.pair))
    )
    if len(moved) == 2 or is_whole_tile:
        row, col = (
            memory.place_of(int(reading.addresses(np.array([line]), terms.ks[:1]).item()))[1]
            for memory, reading, line in zip(memories, terms.pair, lines, strict=True)
        )
        source = f"the tile at C[{row}, {col}]"
        if is_whole_tile:
            return (
                "stale-output",
                f"the sums were added to those of {source}, which were not cleared",
            )
        verb = "was summed as well" if terms.is_extra else "was summed in its place"
        return "wrong-operand", f"{stretches_of_k(terms.ks)} of {source} {verb}"
    cause, words = _of_one_side(
        summed, terms, memories[moved[0]], (place.rows, place.cols)[moved[0]]
    )
    if terms.is_extra:
        words += ", on top of the right terms"
        if len(terms.ks) in paddings(patch.product) and k % FRACTAL and (summed.times == 1).all():
            return "k-padding", f"K = {k:,} was summed as {k + len(terms.ks):,}: {words}"
    others = np.concatenate([x.ks for x in summed.strays])
    if len(others := np.setdiff1d(others, terms.ks)):
        words += f"; {stretches_of_k(others)} came from the wrong place too"
    return cause, words


def _is_tile(memory: OperandMemory, reading: Addressing) -> bool:
    """Whether a reading is the right one for lines that lie whole fractals away."""
    lines, rest = divmod(reading.start - memory.right.start, memory.right.lines.step or 1)
    is_shifted = replace(reading, start=memory.right.start) == memory.right
    return is_shifted and not rest and not lines % FRACTAL and abs(lines) < memory.shape[0]


def _of_one_side(summed: Summed, terms: Terms, memory: OperandMemory, at: range) -> tuple[str, str]:
    right, name = memory.right, memory.name
    reading = terms.pair["AB".index(name)]
    named, k = summed.search.named, len(summed.times)
    lines = f"{memory.line_word}s"
    across = "columns" if lines == "rows" else "rows"
    if (buffer := reading.buffer) and buffer.offset:
        rows = (reading.start - right.start) // memory.pitch
        way = "past" if buffer.offset > 0 else "before"
        words = (
            f"for {stretches_of_k(terms.ks)}, {name}'s tile of width {buffer.width} was read "
            f"{abs(buffer.offset)} {way} where it lay in its buffer"
        )
        return "stride", words + (f", from memory rows {rows:+,} away" if rows else "")
    if buffer:
        words = (
            f"{name}'s tile went into its buffer with {lines if memory.lines_are_runs else across} "
            f"{buffer.written} apart, and was read as if they were {buffer.read} apart"
        )
        return "stride", words if 2 * len(
            terms.ks
        ) > k else f"{words}, for {stretches_of_k(terms.ks)}"
    for word, walk, due in ((lines, reading.lines, right.lines), (across, reading.ks, right.ks)):
        if walk.step != due.step and len(at if word == lines else terms.ks) > 1:
            words = f"{name}'s {word} were read {named(walk.step)} apart, not {named(due.step)}"
            if walk.period:
                words += f", within each block of {walk.period}"
            return "stride", words if 2 * len(
                terms.ks
            ) > k else f"{words}, for {stretches_of_k(terms.ks)}"
    if (walk := reading.lines).period and walk.step == right.lines.step:
        return "stride", (
            f"each tile of {walk.period} {lines} of {name} was read {named(walk.jump)} after the "
            f"last, not {walk.period * walk.step:,}"
        )
    # The first lines may have been read from before the operand.
    starts = reading.addresses(np.array(at), terms.ks[-1:])[:, 0]
    return _of_a_shift(summed, terms, memory, at[int(np.argmax(starts >= 0))])


def _of_a_shift(summed: Summed, terms: Terms, memory: OperandMemory, line: int) -> tuple[str, str]:
    """The first stretch that is misread and lies in one piece."""
    side, name, right = "AB".index(memory.name), memory.name, memory.right
    reading, named, k = terms.pair[side], summed.search.named, len(summed.times)
    found, due = (x.addresses(np.array([line]), terms.ks)[0] for x in (reading, right))
    is_known = (found >= 0) & (found < len(memory.flat))
    first = int(np.argmax((found != due) & (is_known | ~is_known.any())))
    shift = int(found[first] - due[first])
    ks = runs_of(terms.ks[first:][(found - due == shift)[first:]])[0]
    matrix, from_line, from_k = memory.place_of(int(found[first]))
    is_inside = is_known[first] and from_k + len(ks) <= k + FRACTAL
    is_own_matrix = matrix == summed.index_of_b * side
    is_aligned = is_inside and (from_k - ks[0]) % FRACTAL == 0 == (from_line - line) % FRACTAL
    if len(ks) == k and from_k:
        is_aligned = False
    source = f"K {span(range(from_k, from_k + len(ks)))} of {name}"
    loop = ""
    if (walk := reading.ks).period and walk.step == right.ks.step:
        jumps = f"{named(walk.jump)} after the last, not {walk.period * walk.step:,}"
        loop = f"; each chunk of {walk.period} was read {jumps}"
    met = f"K {span(ks)} of {'AB'[1 - side]} met {source}"
    if is_aligned and is_own_matrix and from_line == line:
        return "k-chunk", met + loop
    if is_aligned:
        whose = f"from {memory.line_word} {from_line} on, not {line}"
        if not is_own_matrix:
            whose = f"of {summed.search.product.group_word} {matrix}, not {summed.index_of_b}"
        return "wrong-operand", f"{met} {whose}{loop}"
    what = name if len(ks) == k else f"K {span(ks)} of {name}"
    words = f"{what} was read {named(abs(shift))} too {'far on' if shift > 0 else 'early'}"
    return (
        "stride",
        f"{words}, from element {int(found[first]):,} and not {int(due[first]):,}{loop}",
    )

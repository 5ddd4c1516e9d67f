"""Methods for adders that align each group to its largest exponent and truncate.

Terms are scaled so that their last kept bit is 1, truncated, and added as whole numbers.
The methods differ in how they hold that sum. All but `any_values` work in float32, and their
caller knows that all is finite and that nothing overflows.
"""

from collections.abc import Iterator

from ..arithmetic import MAX_ALIGN_BITS
from .panels import TILE_VECTORS
from .rounding import RoundingCode, inverse_power
from .tiles import RegisterTile
from .vectors import F32, F64, I32, Value, Variable


class _Sum:
    """One group's sum, which starts at the accumulator."""

    strip_rows = 3
    # The least exponent that is aligned to. Below it, the widest scale would overflow.
    floor = 29 - 127

    def __init__(self, total: Value, scale: Value) -> None:
        self.scale, self.own = scale, self._truncated(total * scale)
        self.terms = Variable(self.own)

    def add(self, term: Value) -> None:
        self.terms.set(self.terms.get() + self._truncated(term * self.scale))

    def whole(self) -> Value:
        return self.terms.get()

    def rounded(self, rounding: RoundingCode) -> Value:
        """The accumulator's next value."""
        return rounding.whole_to_float32(self.whole()) * inverse_power(self.scale)

    def _truncated(self, scaled: Value) -> Value:
        return scaled.to(I32)


class _DoubleSum(_Sum):
    strip_rows = 2
    floor = -900

    def rounded(self, rounding: RoundingCode) -> Value:
        return rounding(self.whole() * inverse_power(self.scale)) + 0

    def _truncated(self, scaled: Value) -> Value:
        return scaled.call("trunc")


class _ProductSum(_Sum):
    def __init__(self, total: Value, scale: Value) -> None:
        super().__init__(total, scale)
        self.terms.set(self.own.like(0))

    def whole(self) -> Value:
        return self.terms.get().to(F64) + self.own.to(F64)


class _WrappingSum(_Sum):
    strip_rows = 2

    def __init__(self, total: Value, scale: Value) -> None:
        super().__init__(total, scale)
        self.rough = Variable(total)

    def add(self, term: Value) -> None:
        super().add(term)
        self.rough.set(self.rough.get() + term)

    def whole(self) -> Value:
        wrapped = self.terms.get()
        turns = ((self.rough.get() * self.scale - wrapped.to(F32)) * 2.0**-32).call("rint")
        return wrapped.to(F64) + (turns * 2.0**32).to(F64)


class _SplitSum(_Sum):
    """The high part rides on an offset at which a float32 steps by 2^24, so it takes only from
    terms that are whole already. What it leaves of each term is exact (Dekker).
    """

    strip_rows = 2
    floor = MAX_ALIGN_BITS - 127
    offset = 1.5 * 2.0**47

    def __init__(self, total: Value, scale: Value) -> None:
        self.scale, self.high = scale, Variable(scale.like(self.offset))
        self.terms = Variable(scale.like(0).bits)
        self.add(total)

    def add(self, term: Value) -> None:
        raised = term.call("fmuladd", self.scale, self.high.get())
        left = term.call("fmuladd", self.scale, self.high.get() - raised)
        self.high.set(raised)
        self.terms.set(self.terms.get() + self._truncated(left))

    def whole(self) -> Value:
        return self.terms.get().to(F64) + (self.high.get() - self.offset).to(F64)

    def rounded(self, rounding: RoundingCode) -> Value:
        if rounding.mode.direction != "nearest_even":
            return super().rounded(rounding)
        # Only the last of these adds can round.
        carry, rest = ((self.terms.get() & mask).to(F32) for mask in (-(2**24), 2**24 - 1))
        return (self.high.get() - self.offset + carry + rest) * inverse_power(self.scale)


def any_values(tile: RegisterTile) -> None:
    """In float64 throughout."""
    _add_aligned(tile, _DoubleSum)


def in_int32(tile: RegisterTile) -> None:
    """Where the whole sum fits an int32."""
    _add_aligned(tile, _Sum)


def products_in_int32(tile: RegisterTile) -> None:
    """Where only the products' sum fits: the accumulator joins them in float64."""
    _add_aligned(tile, _ProductSum)


def terms_in_int32(tile: RegisterTile) -> None:
    """Where only each term fits: a rough sum counts the wraps."""
    _add_aligned(tile, _WrappingSum)


def split_terms(tile: RegisterTile) -> None:
    """Where no term fits: a float32 sum takes their high bits, and an int32 the rest."""
    _add_aligned(tile, _SplitSum)


def _add_aligned(tile: RegisterTile, kind: type[_Sum]) -> None:
    element, rounding = tile.a.element, tile.round
    narrow = element == F32
    fraction_bits, bias = (23, 127) if narrow else (52, 1023)
    all_ones, floor = 2 * bias + 1, kind.floor

    def scale_for(total: Value, top_product: Value) -> Value:
        """2^align_bits over the largest power of two. Powers are compared by their bits."""
        own = total.bits & (all_ones << fraction_bits)
        if not narrow:
            own = own.where(abs(total) > 0, own.at_least(rounding.min_normal.bits))
            # Only groups with inf or NaN meet this bound, and any scale suits those.
            own, top_product = (
                own.at_most(total.like(2.0**-floor).bits),
                top_product.at_most(bias - floor),
            )
        top = own.at_least((top_product.to(own.element) & all_ones) << fraction_bits)
        numerator = rounding.align_bits.to(own.element) + 2 * bias << fraction_bits
        return (top.like(numerator) - top).view(element)

    with tile.strips(kind.strip_rows) as strip:
        totals = [Variable(value.to(element)) for value in strip.load()]
        with strip.groups() as first:
            tops = zip(totals, _top_exponents(strip, first, floor, bias), strict=True)
            sums = [kind(total.get(), scale_for(total.get(), top)) for total, top in tops]
            with strip.steps(first) as k:
                for sum_, (x, y) in zip(sums, strip.factors(k), strict=True):
                    sum_.add(x * y)
            for total, sum_ in zip(totals, sums, strict=True):
                total.set(sum_.rounded(rounding))
        strip.store([total.get() for total in totals])


def _top_exponents(tile: RegisterTile, first: Value, floor: int, bias: int) -> Iterator[Value]:
    """For each accumulator, `bias` plus the largest of `floor` and its products' exponents."""
    width = TILE_VECTORS * tile.lanes
    lowest = first.like(floor).to(tile.b_notes.element).spread(width)
    tops = [Variable(lowest) for _ in range(tile.height)]
    with tile.steps(first) as k:
        columns = tile.b_notes.load(tile.j, k, 0, lanes=width)
        for row, top in zip(tile.rows, tops, strict=True):
            top.set(top.get().at_least(columns.call("sadd.sat", tile.a_notes.load(row, k, 0))))
    for top in tops:
        for start in range(0, width, tile.lanes):
            yield (top.get() + bias).pick(list(range(start, start + tile.lanes)))

"""Adding finished partial sums. A float64 add and one rounding equal a narrow add exactly."""

from .compiler import DOUBLES
from .panels import TILE_VECTORS
from .rounding import Mode, RoundingCode
from .vectors import F32, F64, Tensor, Value, Variable, loop

# Enough independent sums to hide the latency of each one's chain of adds.
CHAINS = 2 * TILE_VECTORS
_SINGLES = 2 * DOUBLES
CHUNK = CHAINS * DOUBLES


def round_in_place(mode: Mode, limits: Tensor, values: Tensor) -> None:
    """Round a flat array that is a whole number of vectors long."""
    rounding = RoundingCode(mode, limits)
    with loop(values.shape[0], step=_SINGLES) as i:
        values.store(rounding.keeping_type(values.load(i, lanes=_SINGLES)), i)


def _sum(rounding: RoundingCode, x: Value, y: Value) -> Value:
    if rounding.mode.is_native:
        return rounding.flushed(x + y)
    if rounding.mode.shortcut:
        # float32 has more than twice the bits of these formats, so rounding twice is harmless.
        return rounding.keeping_type(x + y)
    return rounding(x.to(F64) + y.to(F64)).to(x.element)


def add_in_orders(
    mode: Mode, limits: Tensor, terms: Tensor, windows: Tensor, orders: Tensor, out: Tensor
) -> None:
    """In each window, out[run] = 0 + the terms in orders[window, run], rounding each add.

    A term is the address of float32 values, and the bytes between its runs and between its rows.
    A window is a top, a bottom, a left and a right.
    """
    rounding = RoundingCode(mode, limits)

    def add_all(window: Value, row: Value, col: Value, chains: int, lanes: int) -> None:
        zero = rounding.epsilon.like(0).to(F32).spread(lanes)
        with loop(orders.shape[1]) as run:
            totals = {col + chain * lanes: Variable(zero) for chain in range(chains)}
            with loop(orders.shape[2]) as turn:
                term = orders.load(window, run, turn)
                address, run_step, row_step = (terms.load(term, which) for which in range(3))
                addends = Tensor.at(address + run * run_step + row * row_step, F32)
                for j, total in totals.items():
                    total.set(_sum(rounding, total.get(), addends.load(j, lanes=lanes)))
            for j, total in totals.items():
                out.store(total.get(), run, row, j)

    with loop(windows.shape[0]) as window:
        top, bottom, left, right = (windows.load(window, which) for which in range(4))
        with loop(bottom, start=top) as row:
            for chains, lanes in (CHAINS, _SINGLES), (1, _SINGLES), (1, 0):
                width = chains * max(lanes, 1)
                stop = left + ((right - left) & -width)
                with loop(stop, start=left, step=width) as col:
                    add_all(window, row, col, chains, lanes)
                left = stop

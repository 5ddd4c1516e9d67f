"""Methods for the two cases that float32 hardware computes exactly, at twice the lanes."""

from .tiles import RegisterTile
from .vectors import F32, F64, Variable


def fused_float32(tile: RegisterTile) -> None:
    """One product for each rounding, to nearest even in float32: the CPU's own FMA."""
    tile.whole_or_strips(_add_fused)


def _add_fused(tile: RegisterTile) -> None:
    totals = [Variable(value.to(F32)) for value in tile.load()]
    with tile.every(1) as k:
        for total, (x, y) in zip(totals, tile.factors(k), strict=True):
            total.set(tile.round.flushed(x.call("fma", y, total.get())))
    tile.store([total.get() for total in totals])


def small_integers(tile: RegisterTile) -> None:
    """8-bit integers that cannot overflow. 256 of their products stay below 2^24."""
    tile.whole_or_strips(_add_integers)


def _add_integers(tile: RegisterTile) -> None:
    zero = tile.round.epsilon.like(0).to(F32).spread(tile.lanes)
    totals = [Variable(zero) for _ in tile.places]
    with tile.every(1) as k:
        for total, (x, y) in zip(totals, tile.factors(k), strict=True):
            total.set(x.call("fmuladd", y, total.get()))
    tile.store([old + new.get().to(F64) for old, new in zip(tile.load(), totals, strict=True)])

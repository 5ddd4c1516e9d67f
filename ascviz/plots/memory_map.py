"""The memory map: tensors along the address axis, and the accesses that left them."""

from collections.abc import Sequence
from dataclasses import replace

from ..device import Access, MatmulRun, MemoryMap, OutOfBoundsError, Region, Run
from ..errors import check_int
from ..render import (
    BLUE,
    FAINT,
    GREY,
    INK,
    ORANGE,
    PADDING,
    PAPER,
    RED,
    Axis,
    Banner,
    Boxes,
    Heatmap,
    Layer,
    Panel,
    Picture,
    Rules,
    Style,
    Tone,
)
from .dispatch import picture

TABLE_ROWS = 6
TENSOR = Style(BLUE, "registered tensor")
FOREIGN = Style(GREY, "not the operator's")
INSIDE = Style(GREY, "part inside its tensor", alpha=0.35)
OUTSIDE = {"read": Style(ORANGE, "stray read", "\\"), "write": Style(RED, "stray write", "/")}
# The bottom and top of each lane.
LANES = {"tensors": (2.1, 2.9), "read": (1.2, 1.8), "write": (0.2, 0.8)}
LANE_AXIS = Axis("", (0, 3), ticks={2.5: "tensors", 1.5: "reads", 0.5: "writes"})


@picture.register
def memory_map_picture(result: MemoryMap, access: int | None = None) -> Picture:
    """`access` is the index of the access to enlarge. The default is the worst."""
    shown = result.worst
    if access is not None:
        shown = result.accesses[check_int("access", access, 0, len(result.accesses) - 1)]
    memory = shown.region.memory if shown else "GM"
    regions = [region for region in result.regions if region.memory == memory]
    accesses = [each for each in result.accesses if each.region.memory == memory]
    origin = regions[0].start if regions else 0
    layers = [*_tensors(regions, origin), *_accesses(accesses, origin)]
    axis = Axis("bytes from the first tensor", index=True)
    whole = Panel(f"All of {memory}", axis, LANE_AXIS, layers, key="whole", height=90)
    if shown is None:
        return Picture(
            [[whole]],
            "In this model tensors lie back to back, so an overrun would land in the next.",
            banner=Banner.of(result.summary, "pass"),
        )
    return Picture(
        [[whole], [_close_up(regions, shown)]],
        "Look at what lies above the stray part of an access: that is what it reads or "
        "overwrites here. A device's allocator may leave gaps. "
        "A strided copy is drawn as the check sees it, from first byte to last.",
        table=_table(result, shown),
        banner=Banner.of(result.summary, "fail"),
    )


@picture.register
def run_picture(result: Run, access: int | None = None) -> Picture:
    """The memory map, and the elements of C that the stray accesses made wrong."""
    drawn = memory_map_picture(result.memory_map, access)
    tone: Tone = "fail" if result.memory_map.accesses else "pass"
    drawn = replace(drawn, banner=Banner.of(result.summary, tone))
    if not isinstance(result, MatmulRun) or not result.wrong.any():
        return drawn
    cells = Heatmap(result.wrong, [Style(FAINT, "right"), Style(RED, "wrong")])
    title = "C against a kernel that minds its tail"
    panel = Panel(title, Axis("column"), Axis("row"), [cells], key="c", height=140)
    return replace(drawn, rows=[*drawn.rows, [panel]])


@picture.register
def _(result: OutOfBoundsError) -> Picture:
    drawn = memory_map_picture(result.memory_map)
    return replace(drawn, heading=str(result), banner=Banner.of(str(result), "fail"))


def _close_up(regions: Sequence[Region], access: Access) -> Panel:
    own, (first, last) = access.region, access.span
    edge = 0 if first < 0 else own.nbytes
    reach = max(abs(min(first, 0) or last - edge), 32)
    low = min(edge - reach, max(first, edge - 4 * reach)) - reach / 4
    high = max(edge + reach, min(last, edge + 4 * reach)) + reach / 4
    layers = [
        *_tensors(regions, own.start),
        *_accesses([access], own.start),
        Rules([0, own.nbytes], style=Style(INK, f"ends of {own.name!r}", dashed=True)),
    ]
    axis = Axis(f"bytes from the start of {own.name!r}", (low, high), index=True)
    title = f"Core {access.core}'s {access.kind} of {own.name!r}: {access.outcome}"
    return Panel(title, axis, LANE_AXIS, layers, key=f"close-up {low} {high}", height=90)


def _in_lane(lane: str, start: int, stop: int) -> tuple[float, float, float, float]:
    return start, LANES[lane][0], stop, LANES[lane][1]


def _tensors(regions: Sequence[Region], origin: int) -> list[Layer]:
    layers: list[Layer] = []
    for region in regions:
        start, stop, end = (at - origin for at in (region.start, region.stop, region.padded_stop))
        style = TENSOR if region.registered else FOREIGN
        tip = f"{region.name}: {region.nbytes:,} bytes at {region.start:#x}"
        place = [_in_lane("tensors", start, stop)]
        layers.append(Boxes(place, style, texts=[region.name], tips=[tip]))
        layers.append(Boxes(place, Style(PAPER), fill=False))
        if end > stop:
            layers.append(Boxes([_in_lane("tensors", stop, end)], PADDING))
    return layers


def _accesses(accesses: Sequence[Access], origin: int) -> list[Layer]:
    parts: dict[Style, dict[tuple[float, ...], str]] = {INSIDE: {}}
    for access in accesses:
        own, (start, stop) = access.region, access.addresses
        stray = OUTSIDE[access.kind]
        for style, low, high in (
            (stray, start, min(stop, own.start)),
            (INSIDE if own.registered else stray, max(start, own.start), min(stop, own.stop)),
            (stray, max(start, own.stop), stop),
        ):
            if low < high:
                place = _in_lane(access.kind, low - origin, high - origin)
                parts.setdefault(style, {})[place] = str(access)
    layers: list[Layer] = []
    for style, tips in parts.items():
        layers.append(Boxes(list(tips), style, tips=list(tips.values())))
        if style is not INSIDE:
            # An outline keeps a few stray bytes visible among megabytes.
            layers.append(Boxes(list(tips), Style(style.color), fill=False))
    return layers


def _table(result: MemoryMap, shown: Access) -> list[list[str]]:
    listed = list(dict.fromkeys([shown, *result.accesses]))[:TABLE_ROWS]
    return [["core", "access", "tensor", "bytes", "lands in", "outcome"]] + [
        [
            str(access.core),
            access.kind,
            access.tensor,
            "[{:,}, {:,})".format(*access.span),
            ", ".join(access.neighbours) or "no other tensor",
            access.outcome + (f" (blind spot: {access.blind_spot})" if access.blind_spot else ""),
        ]
        for access in listed
    ]

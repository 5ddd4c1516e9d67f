"""Two chips side by side, and the report on a port."""

import numpy as np

from ..hardware.support import STATUSES
from ..render import (
    BLUE,
    FAINT,
    GREY,
    INK,
    RED,
    SKY,
    YELLOW,
    Axis,
    Banner,
    Boxes,
    Heatmap,
    Layer,
    Panel,
    Picture,
    Scale,
    Style,
    Text,
    Tone,
    bars,
)
from ..studies.porting import STAGES, ChipComparison, ChipSide, PortReport
from .dispatch import picture
from .levels import arithmetic_findings

MAX_USES_SHOWN = 30
ERROR = Scale("absolute error", "heat", log=True)
# Both are light, since they lie among the darkest errors.
OVERFLOW = Style(SKY, "overflow: the exact result is too large")
ON_THE_WAY = Style("#ffffff", "overflow on the way: the exact result fits")
STATUS_STYLES = {
    "breaks": Style(RED, "breaks"),
    "unknown": Style(GREY, "unknown: not in the table"),
    "caution": Style(YELLOW, "caution"),
    "works": Style(SKY, "works: no difference listed"),
}


@picture.register
def chips_picture(result: ChipComparison) -> Picture:
    sides = result.sides
    errors = [_errors(result, side, f"error-{number}") for number, side in enumerate(sides)]
    facts = {
        "input": [str(side.tiling.dtype) for side in sides],
        "L0C": [f"{s.l0c_dtype}, up to {s.l0c_dtype.max:.5g}" for s in sides],
        "output": [str(side.c.dtype) for side in sides],
        "cores": [str(side.tiling.used_core_num) for side in sides],
        "base block": [f"{t.base_m} x {t.base_n} x {t.base_k}" for t in (s.tiling for s in sides)],
        "relative error": [_figure(side.relative_error) for side in sides],
        "largest error": [_figure(side.max_error) for side in sides],
        "overflows": [f"{side.overflow.sum():,}" for side in sides],
    }
    for stage, where in STAGES.items():
        if any(side.overflows[stage].any() for side in sides):
            facts[f"of those, {where}"] = [f"{side.overflows[stage].sum():,}" for side in sides]
    if undefined := np.count_nonzero(~np.isfinite(result.exact)):
        facts["inf or NaN from the inputs"] = [f"{undefined:,}"] * len(sides)
    caption = "Both errors are on one scale: the darker, the larger."
    if any(side.l0c_dtype.name == "float16" for side in sides):
        caption += (
            " As modelled, a half accumulator rounds about 8,000 times more coarsely than a float "
            "one, and a running sum that passes 65504 is lost, even if later terms would bring it "
            "back."
        )
    return Picture(
        [errors, [_buffers(side) for side in sides]],
        caption,
        table=[["", *(side.chip.name for side in sides)], *([k, *v] for k, v in facts.items())],
        banner=_chips_banner(result),
    )


def _chips_banner(result: ChipComparison) -> Banner:
    findings = {f"adapted for {x.chip}": " ".join(x.changes) for x in result.sides if x.changes}
    findings |= arithmetic_findings(result.arguments["kernel"])
    lost = [
        f"{side.overflow.sum():,} of {side.c.size:,} elements on a simulated {side.chip}"
        for side in result.sides
        if side.overflow.any()
    ]
    if lost:
        return Banner("fail", "Overflows:", f"{' and '.join(lost)}.", findings, result.summary)
    return Banner.of(result.summary, findings=findings)


def _figure(value: float) -> str:
    return "undefined" if np.isnan(value) else f"{value:.3g}"


def _errors(result: ChipComparison, side: ChipSide, key: str) -> Panel:
    early = result.overflow_on_the_way(side)
    marks = {OVERFLOW: side.overflow & ~early, ON_THE_WAY: early}
    # As marks, one overflow colours its pixel. As blanks, they have no error to read out.
    cells = Heatmap(side.error, ERROR, marks=marks, blanks=marks)
    title = f"{side.chip}: error with {side.l0c_dtype} L0C"
    return Panel(
        title, Axis("column of C"), Axis("row of C"), [cells], key=key, link="error", height=250
    )


def _buffers(side: ChipSide) -> Panel:
    uses = [use for use in side.occupancy().values() if use.used]
    places = [-number for number in range(len(uses))]
    shares, tips = [100 * use.fraction for use in uses], [str(use) for use in uses]
    layers: list[Layer] = [
        Boxes(bars(places, [100] * len(uses), horizontal=True), Style(FAINT, "free"), tips=tips),
        Boxes(bars(places, shares, horizontal=True), Style(BLUE, "used")),
        *(
            Text(100, place, f"{use.used / 1024:g}/{use.capacity // 1024} KiB", INK, "left", (4, 0))
            for place, use in zip(places, uses, strict=True)
        ),
    ]
    x = Axis("% of each core's buffer", (0, 145), ticks={0: "0", 50: "50", 100: "100"})
    y = Axis(ticks={place: use.name for place, use in zip(places, uses, strict=True)})
    return Panel(f"{side.chip}: buffers", x, y, layers, height=20 * len(uses))


@picture.register
def port_picture(result: PortReport) -> Picture:
    uses = list(dict.fromkeys(finding.use for finding in result.findings))
    shown = {use: row for row, use in enumerate(uses[:MAX_USES_SHOWN])}
    # Where one use has two findings on a chip, its cell shows the worse.
    cells = {
        (result.chips.index(chip), shown[finding.use]): finding
        for finding in reversed(result.findings)
        for chip in finding.chips
        if finding.use in shown
    }
    layers = []
    for status in STATUSES:
        places = [place for place, finding in cells.items() if finding.status == status]
        boxes = [(x + 0.01, y + 0.06, x + 0.99, y + 0.94) for x, y in places]
        tips = [str(cells[place]) for place in places]
        layers.append(Boxes(boxes, STATUS_STYLES[status], texts=[status] * len(boxes), tips=tips))
    columns = {number + 0.5: chip for number, chip in enumerate(result.chips)}
    x = Axis("", (0, len(columns)), index=True, ticks=columns)
    y = Axis("", (0, len(shown)), index=True, ticks={row + 0.5: use for use, row in shown.items()})
    title = "What the kernel uses"
    if len(uses) > len(shown):
        title += f": the worst {len(shown)} of {len(uses):,}"
    rows = [
        [f.use + (f", {f.chips[0]}" if f.chips != result.chips else ""), f"{f.reason} {f.instead}"]
        for f in result.findings
        if f.status != "works" and f.use in shown
    ]
    return Picture(
        [[Panel(title, x, y, layers, key="uses", height=22 * len(shown))]],
        result.advice,
        table=[["use", "what differs, and what to do"], *rows] if rows else (),
        banner=Banner.of(result.summary, _port_tone(result)),
    )


def _port_tone(result: PortReport) -> Tone:
    if result.breaks:
        return "fail"
    return "pass" if all(each.status == "works" for each in result.findings) else "caution"

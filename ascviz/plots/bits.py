"""The bit inspector: two values stacked bit by bit, with the bits that differ marked."""

from collections.abc import Sequence

import numpy as np

from ..render import Axis, Boxes, Panel, Rules, Style, bit_fields, style, value_text

SAME, DIFFERENT = Style(style.FAINT), Style(style.ORANGE, "bit differs")


def bits_panel(title: str, labels: Sequence[str], values: Sequence[np.generic]) -> Panel:
    """Two values of one format, most significant bit first."""
    fields = [bit_fields(value) for value in values]
    first, second = digits = ["".join(each.values()) for each in fields]
    names = [name for name, bits in fields[0].items() for _ in bits]
    differs = [one != other for one, other in zip(first, second, strict=True)]

    def layer(look: Style) -> Boxes:
        places = [place for place, flag in enumerate(differs) if flag == (look is DIFFERENT)]
        cells = [(row, place) for row in (0, 1) for place in places]
        return Boxes(
            [(place + 0.04, row + 0.04, place + 0.96, row + 0.96) for row, place in cells],
            look,
            texts=[digits[row][place] for row, place in cells],
            tips=[f"{labels[row]}: bit {len(names) - 1 - at} ({names[at]})" for row, at in cells],
        )

    lengths = np.array([len(bits) for bits in fields[0].values()])
    ends = lengths.cumsum()
    ticks = {0.5: "s"} if "sign" in names else {}
    ticks |= {at: name for at, name in zip(ends - lengths / 2, fields[0], strict=True) if at > 1}
    said = " and ".join(map(value_text, values))
    return Panel(
        f"{title}: {said}, with {sum(differs) or 'none'} of {len(names)} bits different",
        Axis("", (0, len(names)), index=True, ticks=ticks),
        Axis("", (0, 2), index=True, ticks={0.5: labels[0], 1.5: labels[1]}),
        [layer(SAME), layer(DIFFERENT), Rules(x=ends[:-1], style=Style(style.INK))],
        key="bits",
        height=44,
    )

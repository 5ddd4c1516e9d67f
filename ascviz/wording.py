"""Small phrases that summaries and messages share."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """A number with its noun: "1 record", "2 records"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(items: Sequence[object], separator: str = ", ", most: int = 3) -> str:
    """A list that stays short: "0, 1, 2 and 5 more"."""
    shown, more = separator.join(map(str, items[:most])), len(items) - most
    return f"{shown} and {more:,} more" if more > 0 else shown


def first_lines(lines: Sequence[str], most: int) -> list[str]:
    """Up to `most` lines, and then one that counts the rest."""
    more = len(lines) - most
    return [*lines[:most], f"and {more:,} more"] if more > 0 else list(lines)


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that a file cannot drive the terminal."""
    return "".join(x if x.isprintable() or x == "\n" else ascii(x)[1:-1] for x in text)

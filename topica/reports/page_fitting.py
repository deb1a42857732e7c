"""Fitting a LaTeX table to a page, from estimates of its text's width in a ten-point article."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

LINE, PAGE_LINES = 345.0, 40  # points across, and lines down with room for a caption and a note
GAP, TIGHT_GAP = 12.0, 8.0  # points between columns
SMALL = 0.85  # the size of \footnotesize
LABEL = 90.0  # the least for the first column of a regression table, if its text needs as much


class Columns(NamedTuple):
    """In points, by column: its text on one line, and its longest piece that cannot be broken."""

    whole: np.ndarray
    least: np.ndarray
    num_rows: int

    @classmethod
    def of(cls, head: Sequence[str], rows: list[list[str]], numeric: list[bool]) -> "Columns":
        whole, least = [], []
        for i, name in enumerate(head):
            cells = {row[i] for row in rows}
            pieces = cells if numeric[i] else {x for cell in cells for x in _pieces(cell)}
            whole.append(max(map(width, {name, *cells})))
            least.append(max(map(width, {*_pieces(name), *pieces})))
        return cls(np.array(whole), np.array(least), len(rows))

    @property
    def is_tight(self) -> bool:
        """Whether the table needs small type."""
        return bool((self.whole + GAP).sum() > LINE or self.num_rows >= PAGE_LINES)

    def widths(self, chosen: list[int]) -> np.ndarray:
        """What each of some columns gets. Longer text gets more, by its square root."""
        whole, least = self.whole[chosen], self.least[chosen]
        for factor in np.geomspace(40, 0.1, 200):
            widths = np.clip(factor * np.sqrt(whole), least, whole)
            if _fits(widths):
                break
        return widths

    def panels(self) -> list[list[int]]:
        """The columns in as few even groups as fit across, each after the first column."""
        least, rest = self.least.copy(), np.arange(1, len(self.least))
        least[0] = max(least[0], min(self.whole[0], LABEL))
        for count in range(1, len(rest) + 1):
            groups = [[0, *part.tolist()] for part in np.array_split(rest, count)]
            if all(_fits(least[group]) for group in groups):
                break
        return groups


def width(text: str) -> float:
    """Of Computer Modern at ten points, to within a few percent."""
    return sum(map(_advance, text), 1.0)


def pages(heights: Sequence[int], head: int, most: float) -> Iterator[slice]:
    """Runs of rows, of so many lines each, that fit down a page under the heading's lines."""
    start, used = 0, head
    for row, height in enumerate(heights):
        if row > start and used + height > most:
            yield slice(start, row)
            start, used = row, head
        used += height
    yield slice(start, None)


def _fits(widths: np.ndarray) -> bool:
    return bool((SMALL * widths + TIGHT_GAP).sum() <= LINE - 2)


def _pieces(text: str) -> list[str]:
    return re.split(r"(?<=[_\-\u2e80-\ud7ff])|\s", text)


def _advance(character: str) -> float:
    if character in "iljf.,:;' ":
        return 3.1
    if character in "rstI()":
        return 4.0
    if character in "mwMW%&" or character >= "\u2e80":
        return 9.0
    return 7.6 if character.isupper() or character == "-" else 5.2

"""Users' words in a figure: drawn as plain text, and wrapped or cut to the room that there is."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from topica.display.cards import printable

FONT_SIZE, SMALL = 7.5, 6.0  # points; journals ask for 6 or more
_CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Micro Hei"),
    *("PingFang SC", "Hiragino Sans GB", "Microsoft YaHei", "SimHei", "Arial Unicode MS"),
)


def plain(size: float = FONT_SIZE) -> dict[str, Any]:
    """Properties under which users' words are not read as markup, and Chinese ones have a font."""
    from matplotlib import font_manager, rcParams

    installed = set(font_manager.get_font_names())
    family = [*rcParams["font.family"], *(name for name in _CJK_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": family, "fontsize": size}


class Ruler:
    """Measures text of one size, in inches."""

    def __init__(self, size: float = FONT_SIZE) -> None:
        self.props = plain(size)
        # Hinting widens small text a little in a bitmap.
        self._family, self._inches = tuple(self.props["fontfamily"]), 1.04 * size / 72

    def width(self, text: str) -> float:
        return self._inches * sum(_advance(character, self._family) for character in text)

    def wrap(self, value: Any, room: float, lines: int = 1) -> str:
        """`value` on at most `lines` lines of `room` inches. An ellipsis marks what is left out."""
        rest, done = printable(str(value)), list[str]()
        while (count := self._fitting(rest, room)) < len(rest):
            if len(done) == lines - 1:
                rest = rest[: self._fitting(rest, room - self.width("…"))].rstrip() + "…"
                break
            space = rest.rfind(" ", 0, count + 1)
            # A long word is split, as is Chinese, rather than leave a line nearly empty.
            count = space if space > count / 3 else count
            done.append(rest[:count])
            rest = rest[count:].lstrip()
        return "\n".join([*done, rest])

    def list_words(self, words: Sequence[str], room: float) -> str:
        """As many whole words as fit on a line, and at least a part of the first."""
        lines = [", ".join(words[:count]) for count in range(len(words), 0, -1)]
        fitting = (line for line in lines if self.width(printable(line)) <= room)
        return self.wrap(next(fitting, "".join(words[:1])), room)

    def _fitting(self, text: str, room: float) -> int:
        for count, character in enumerate(text):
            if (room := room - self.width(character)) < 0:
                return max(count, 1)
        return len(text)


@lru_cache(maxsize=4096)
def _advance(character: str, family: tuple[str, ...]) -> float:
    """A character's width in ems, in the first font that has it."""
    from matplotlib import font_manager

    for name in family:
        font = font_manager.get_font(
            font_manager.findfont(font_manager.FontProperties(family=[name]))
        )
        if font.get_char_index(ord(character)):
            font.set_size(100, 72)
            return float(font.load_char(ord(character)).linearHoriAdvance / 65536 / 100)
    return 1.0

"""Lines of styled text with a label in the margin, wrapped to the terminal."""

import re
import textwrap

from vllm_triage.render.console import printable

MARGIN = 8
_NARROWEST = 24
_INSTALLER_CHARS = len("python -m pip install ")
# Marks where an aside begins. Being a control character, it is never printed.
_ASIDE = "\x01"
_LINE_END = ("\n", "")


class Page:
    def __init__(self, width: int, *, ascii_only: bool) -> None:
        self.width = width
        self.ascii_only = ascii_only
        # Text and style.
        self.pieces: list[tuple[str, str]] = []

    @property
    def plain(self) -> str:
        return "".join(text for text, _ in self.pieces)

    def blank(self) -> None:
        if self.pieces and self.pieces[-2:] != [_LINE_END, _LINE_END]:
            self.pieces.append(_LINE_END)

    def finish(self) -> None:
        while self.pieces and self.pieces[-1][0].isspace():
            self.pieces.pop()
        self.pieces.append(_LINE_END)

    def line(self, *pieces: tuple[str, str]) -> None:
        """Text and style in turn. It is never wrapped, so a command survives copying."""
        self.pieces += [(shown, style) for text, style in pieces if (shown := printable(text))]
        self.pieces.append(_LINE_END)

    def paragraph(
        self,
        text: str,
        label: str = "",
        *,
        indent: int = MARGIN,
        lead: str = "",
        style: str = "",
        aside: str = "",
    ) -> None:
        """`lead` hangs before the first line, as a list's number does. `aside` follows, dimmed."""
        room = max(self.width - indent - len(lead), _NARROWEST)
        words = f"{printable(text)} {_ASIDE * bool(aside)}{printable(aside)}".split()
        in_code = False
        for index, line in enumerate(_wrapped(" ".join(words), room)):
            pieces = [((label if index == 0 else "").ljust(indent), "bold" if label else "")]
            pieces.append((lead if index == 0 else " " * len(lead), style))
            for piece in re.split(f"([`{_ASIDE}])", line):
                style = "dim" if piece == _ASIDE else style
                in_code ^= piece == "`"
                pieces.append((piece, f"{style} cyan" if in_code or piece == "`" else style))
            self.line(*pieces)

    def quote(self, text: str, most_lines: int, style: str = "") -> None:
        room = max(self.width - 4, _NARROWEST)
        lines = [
            piece
            for line in printable(text).split("\n")
            for piece in textwrap.wrap(
                line[: room * (most_lines + 1)], room, break_on_hyphens=False
            )
        ]
        if len(lines) > most_lines:
            lines[most_lines - 1 :] = [lines[most_lines - 1][: room - 4] + " ..."]
        for line in lines:
            self.line(("  | ", "dim"), (line, style))

    def bar(self, label: str, name: str, share: float | None, figure: str) -> None:
        room = min(max(self.width - MARGIN - 40, 5), 30)
        cells = max(round(share * room), 1) if share else 0
        filled = f"  {('#' if self.ascii_only else '█') * cells}".rstrip()
        self.line((label.ljust(MARGIN), "bold"), (f"{name:<20}{figure:>16}", ""), (filled, "blue"))


def _wrapped(text: str, room: int) -> list[str]:
    """Code in backticks stays on one line if it fits. An install always does, to be copied."""
    parts = text.split("`")
    for index in range(1, len(parts), 2):
        if len(parts[index]) + 4 <= room or "pip install " in parts[index][:_INSTALLER_CHARS]:
            parts[index] = parts[index].replace(" ", "\0")
    lines = textwrap.wrap("`".join(parts), room, break_on_hyphens=False, break_long_words=False)
    return [line.replace("\0", " ") for line in lines]

"""The dark and light themes, and the color palette that charts derive from a theme."""

from dataclasses import asdict, dataclass
from typing import Self

from rich.theme import Theme as RichTheme
from textual.color import Color
from textual.theme import Theme

DARK_THEME = Theme(
    name="gaexp-dark",
    primary="#5fb3f5",
    secondary="#b79cf5",
    accent="#4fd1b5",
    success="#7fd17f",
    warning="#f0b752",
    error="#f57a7a",
    foreground="#d9dfea",
    background="#12161f",
    surface="#1a202c",
    panel="#252d3d",
    variables={"input-selection-background": "#5fb3f5 30%"},
)
LIGHT_THEME = Theme(
    name="gaexp-light",
    primary="#1565b0",
    secondary="#7143c4",
    accent="#0a7d6c",
    success="#2a7d32",
    warning="#a35f00",
    error="#c42b34",
    foreground="#1f2633",
    background="#fbfbf9",
    surface="#eff1f3",
    panel="#dfe3e9",
    dark=False,
    variables={"input-selection-background": "#1565b0 20%"},
)

# The first colors are the easiest to distinguish, also with color blindness.
DARK_SERIES = "#56b4e9 #f0a330 #3fc99a #e58ac0 #f0e442 #a594f9 #f2704b #7fe0e8 #b5cc6a #c9a88c"
LIGHT_SERIES = "#0072b2 #d17a00 #00875f #c04a92 #857a00 #6a4fd0 #cf3f1a #00909e #557a14 #8a6242"
SERIES_COLOR_COUNT = len(DARK_SERIES.split())

SYNTAX_STYLES = {
    "comment": "italic {muted}",
    "keyword": "bold {secondary}",
    "label": "bold {text}",
    "setting": "{primary}",
    "component": "{accent}",
    "column": "{accent}",
    "number": "{warning}",
    "text": "{success}",
    "operator": "{muted}",
    "punctuation": "{muted}",
    "error": "{error}",
}


@dataclass(frozen=True)
class Palette:
    """A theme's colors as hex strings, which a worker thread can use."""

    text: str
    muted: str
    faint: str
    background: str
    primary: str
    secondary: str
    accent: str
    success: str
    warning: str
    error: str
    series: tuple[str, ...]

    @classmethod
    def from_theme(cls, theme: Theme) -> Self:
        roles = ("background", "primary", "secondary", "accent", "success", "warning", "error")
        text, background = Color.parse(str(theme.foreground)), Color.parse(str(theme.background))
        return cls(
            text=text.hex,
            muted=background.blend(text, 0.62).hex,
            faint=background.blend(text, 0.25).hex,
            series=tuple((DARK_SERIES if theme.dark else LIGHT_SERIES).split()),
            **{role: getattr(theme, role) for role in roles},
        )

    def to_rich_theme(self) -> RichTheme:
        """Return named styles. Text that uses their names follows a change of theme."""
        colors = {name: value for name, value in asdict(self).items() if name != "series"}
        return RichTheme(
            colors
            | {f"series.{index}": color for index, color in enumerate(self.series)}
            | {f"gax.{role}": style.format(**colors) for role, style in SYNTAX_STYLES.items()}
            | {
                "key": f"bold {self.accent}",
                "heading": f"bold {self.primary}",
                "diagnostic.error": f"underline bold {self.error}",
                "diagnostic.warning": f"underline {self.warning}",
                "markdown.code": self.accent,
                "markdown.code_block": self.text,
                "markdown.item.bullet": self.muted,
            }
        )

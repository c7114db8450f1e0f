"""Draw tui.png, the Watch tab after a real run of specs/flood.gax. It needs Chromium.

Run it as: python docs/images/screenshot.py
"""

import asyncio
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import gaexp
from gaexp.tui.app import GaexpApp
from gaexp.tui.project import Project

IMAGE_DIRECTORY = Path(__file__).resolve().parent
COLUMNS, ROWS, WIDTH_PIXELS = 168, 42, 1700
FONT = "DejaVu Sans Mono"


async def capture_svg(spec: Path) -> str:
    app = GaexpApp(Project.from_path(spec))
    async with app.run_test(size=(COLUMNS, ROWS)) as pilot:
        await pilot.press("f3")
        while "◆" not in app.export_screenshot():  # the marker of a chain's next stage
            await pilot.pause(0.2)
        await pilot.pause(3)  # lets the other panels finish drawing
        return app.export_screenshot()


def write_png(svg: str, directory: Path) -> None:
    """Rasterize `svg`, since SVG viewers differ in their fonts for braille."""
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("Fira Code", FONT)
    width, height = map(float, re.findall(r'viewBox="0 0 (\S+) (\S+)"', svg)[0])
    page = directory / "page.html"
    page.write_text(f'<meta charset="utf-8"><body style="margin: 0; overflow: hidden">{svg}')
    options = [
        "--headless",
        "--no-sandbox",  # the page is trusted, and the sandbox is unavailable in containers
        "--default-background-color=00000000",
        f"--user-data-dir={directory / 'browser'}",
        f"--window-size={WIDTH_PIXELS},{round(WIDTH_PIXELS * height / width)}",
        f"--screenshot={IMAGE_DIRECTORY / 'tui.png'}",
    ]
    subprocess.run(["chromium", *options, page.as_uri()], check=True, capture_output=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        os.environ["XDG_STATE_HOME"] = name  # ignore the user's saved theme
        specs = shutil.copytree(
            IMAGE_DIRECTORY.parents[1] / "specs",
            directory / "specs",
            ignore=shutil.ignore_patterns(".gaexp"),
        )
        gaexp.run(specs / "flood.gax")
        write_png(asyncio.run(capture_svg(specs / "flood.gax")), directory)


if __name__ == "__main__":
    main()

"""Draw forecast.svg, the README's figure: python docs/images/forecast.py"""

from pathlib import Path
from tempfile import TemporaryDirectory

import gaexp

IMAGE_DIRECTORY = Path(__file__).resolve().parent

with TemporaryDirectory() as directory:
    results = gaexp.run(
        IMAGE_DIRECTORY.parents[1] / "specs" / "flood.gax", store=directory, workers=1
    )
    files = gaexp.write_report(results, Path(directory, "flood.md"))
    (forecast,) = (file for file in files if file.stem.endswith("observed-and-forecast"))
    (IMAGE_DIRECTORY / "forecast.svg").write_bytes(forecast.read_bytes())

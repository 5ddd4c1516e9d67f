"""Draw docs/images/scan.png. Run it from the checkout with `python -m scripts.draw_scan`."""

from dataclasses import replace
from pathlib import Path

import ascviz as av
from ascviz.plots import picture
from benchmarks.scanning import FORMATS, loaded

TARGET = Path(__file__).resolve().parents[1] / "docs" / "images" / "scan.png"

if __name__ == "__main__":
    drawn = picture(av.torch.scan(*loaded("HuggingFaceTB/SmolLM2-135M-Instruct"), formats=FORMATS))
    TARGET.write_bytes(av.figure(replace(drawn, rows=drawn.rows[:2])).to_bytes("png"))

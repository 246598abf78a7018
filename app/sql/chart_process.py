"""The subprocess that renders a chart. The 150 MB that vl-convert allocates stay out of the service process."""

import json
import sys
from pathlib import Path

import vl_convert

if __name__ == "__main__":
    svg = vl_convert.vegalite_to_svg(json.loads(sys.stdin.buffer.readline()), allowed_base_urls=[])
    Path("chart.svg").write_text(svg, encoding="utf-8")
    Path("chart.png").write_bytes(vl_convert.svg_to_png(svg, scale=2))
    print("rendered")

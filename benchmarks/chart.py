"""Renders the bar chart of docs/performance.md."""

from tests.support.odoo import ROOT

ROW_HEIGHT, LABEL_WIDTH, MAX_BAR_WIDTH = 30, 240, 400


def write_chart(rates):
    """Write docs/reads.svg from `rates`, which maps each route to its calls per second."""
    rows = []
    for index, (name, rate) in enumerate(rates.items()):
        y, width = 48 + index * ROW_HEIGHT, round(MAX_BAR_WIDTH * rate / max(rates.values()))
        colour = "#714b67" if name.startswith("This") else "#cfcfcf" if name.startswith("Odoo") else "#7f9fb5"
        rows.append(
            f'<text x="{LABEL_WIDTH - 10}" y="{y + 15}" text-anchor="end">{name}</text>'
            f'<rect x="{LABEL_WIDTH}" y="{y}" width="{width}" height="20" fill="{colour}"/>'
            f'<text x="{LABEL_WIDTH + width + 6}" y="{y + 15}">{rate:.0f}</text>\n'
        )
    chart_width, chart_height = LABEL_WIDTH + MAX_BAR_WIDTH + 60, 58 + len(rows) * ROW_HEIGHT
    (ROOT / "docs/reads.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{chart_width}" height="{chart_height}" '
        'font-family="sans-serif" font-size="14">\n<rect width="100%" height="100%" fill="white"/>\n'
        f'<text x="16" y="28" font-weight="bold">Reads of one record a second, from 16 clients</text>\n'
        f"{''.join(rows)}</svg>\n"
    )

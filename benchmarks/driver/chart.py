"""A run's results as an SVG chart: each peer's time over that of `fuse`, on a logarithmic axis."""

import math
from html import escape

from benchmarks.driver.results import PEERS, Results

# Okabe and Ito's colours, and a shape for each, so that the peers differ for every reader.
MARKERS = {
    "eigen": '<circle r="5.5" fill="#0072b2"/>',
    "xtensor": '<path d="M-5-5h10v10h-10z" fill="#009e73"/>',
    "jax": '<path d="M0-6.5 6.5 0 0 6.5-6.5 0z" fill="#cc79a7"/>',
    "torch": '<path d="M0-6 6 5h-12z" fill="#d55e00"/>',
    "tf": '<path d="M0 6 6-5h-12z" fill="#e69f00"/>',
}
WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT = 820, 150, 790, 90, 22


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" {style}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}"/>'


def marker(peer: str, x: float, y: float) -> str:
    return f'<g transform="translate({x:.1f} {y:.1f})" opacity="0.85">{MARKERS[peer]}</g>'


def svg(results: Results, caption: str) -> str | None:
    """None if the run compared `fuse` with no peer."""
    rows = [row for row in results.rows(extra=False) if row != "scalar_diamond"]
    series = {peer: ratios for peer in PEERS if (ratios := results.ratios(rows, peer, "fuse"))}
    if not series:
        return None
    octaves = [math.log2(ratio) for ratios in series.values() for ratio in ratios.values()]
    lowest, highest = math.floor(min(-1, *octaves)), math.ceil(max(1, *octaves))
    bottom = TOP + ROW_HEIGHT * len(rows)

    def x_of(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - lowest) / (highest - lowest)

    shapes = [
        text(
            16, 20, "Time relative to fuseflow: further right is slower", 'font-size="16" font-weight="bold"'
        )
    ]
    for index, peer in enumerate(series):
        shapes += [marker(peer, LEFT + 125 * index, 48), text(LEFT + 125 * index + 12, 48, PEERS[peer])]
    for ratio in (2.0**octave for octave in range(lowest, highest + 1)):
        shapes += [line(x_of(ratio), TOP - 8, x_of(ratio), bottom, "#222" if ratio == 1 else "#ddd")]
        shapes += [text(x_of(ratio), bottom + 12, f"{ratio:g}x", 'text-anchor="middle"')]
    shapes += [text(x_of(1), TOP - 18, "fuseflow", 'text-anchor="middle" font-weight="bold"')]
    for index, row in enumerate(rows):
        y = TOP + ROW_HEIGHT * (index + 0.5)
        shapes += [line(LEFT, y, RIGHT, y, "#eee"), text(LEFT - 12, y, row, 'text-anchor="end"')]
        shapes += [marker(peer, x_of(ratios[row]), y) for peer, ratios in series.items() if row in ratios]
    shapes += [text(16, bottom + 38, caption, 'font-size="11" fill="#666"')]

    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 56}"',
            '     font-family="sans-serif" font-size="13" fill="#222">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )

"""Draws Baton's speed over each peer's as bars."""

import math
from html import escape

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"]
LEFT, WIDTH, ROW = 250, 420, 18
# A longer bar is cut short, so that the others stay readable.
LONGEST = 3


def draw_chart(ratios: dict[str, dict[str, float]]) -> str:
    """`ratios` has, for each model and peer, the peer's time over Baton's."""
    most = min(LONGEST, max(math.ceil(r) for peers in ratios.values() for r in peers.values()))
    parts = ['<text x="12" y="22" font-weight="bold">A peer\'s time over Baton\'s</text>']
    y = 36
    for model, peers in ratios.items():
        parts.append(f'<text x="12" y="{y + 12}" font-weight="bold">{escape(model)}</text>')
        for colour, (peer, ratio) in zip(COLOURS, peers.items(), strict=False):
            length = WIDTH * min(ratio, most) / most
            label = LEFT + max(length, WIDTH / most) + 6
            parts += [
                f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{escape(peer)}</text>',
                f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="15" fill="{colour}"/>',
                f'<text x="{label:.1f}" y="{y + 12}">{"» " * (ratio > most)}{ratio:.2f}</text>',
            ]
            y += ROW
        y += 10
    even = LEFT + WIDTH / most
    parts.append(f'<path d="M{even:.1f} 32V{y - 6}" stroke="black" stroke-dasharray="3 3"/>')
    parts.append(f'<text x="{even:.1f}" y="{y + 8}" text-anchor="middle">as fast</text>')
    size = f'width="{LEFT + WIDTH + 50}" height="{y + 18}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])

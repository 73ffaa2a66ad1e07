"""The headline results as one SVG picture, a group of bars for each."""

from collections.abc import Sequence
from xml.sax.saxutils import escape

from .comparison import Result

WIDTH = 760
LABEL_WIDTH = 190
LONGEST_BAR = 470
ROW = 22
OURS, THEIRS, INK = "#1f6feb", "#9aa4b2", "#24292f"


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def svg(results: Sequence[Result]) -> str:
    parts = []
    y = 10
    for result in results:
        if not result.headline:
            continue
        names, metric = result.headline
        medians = {name: result.median(name, metric) for name in names if name in result.samples}
        y += ROW
        parts.append(_text(16, y, f"{result.title} ({metric})", 'font-weight="bold"'))
        for name, median in medians.items():
            y += ROW
            ours = name == names[0]
            length = LONGEST_BAR * median / max(medians.values())
            label = f"pg_topics, {name}" if ours else name
            parts += [
                _text(LABEL_WIDTH - 8, y, label, 'text-anchor="end"'),
                f'<rect x="{LABEL_WIDTH}" y="{y - 13}" width="{length:.0f}" height="16" '
                f'fill="{OURS if ours else THEIRS}"/>',
                _text(LABEL_WIDTH + length + 6, y, f"{median:,.0f}"),
            ]
        y += ROW // 2
    frame = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 10}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    return "\n".join([frame, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])

"""The comparison as an SVG bar chart."""

from html import escape

from benchmarks.report import Results, summary_of

_PANELS = (
    ("pods_per_second", "Pods bound a second (more is better)", ".0f"),
    ("cpu_ms_per_pod", "CPU ms a pod (less is better)", ".1f"),
)
_COLOURS = {"berth": "#1f6feb", "kube-scheduler": "#9aa4af"}
_LABELS, _PANEL, _BARS, _TOP, _ROW, _BAR = 130, 330, 270, 62, 36, 13


def draw(results: Results) -> str:
    rows = {
        workload: {name: summary_of(runs[name]) for name in _COLOURS}
        for workload, runs in results.items()
        if all(name in runs and _PANELS[0][0] in runs[name][0] for name in _COLOURS)
    }
    width, height = _LABELS + len(_PANELS) * _PANEL, _TOP + len(rows) * _ROW + 6
    parts = [f'<rect width="{width}" height="{height}" fill="#fff"/>']
    for number, (name, colour) in enumerate(_COLOURS.items()):
        left = _LABELS + 80 * number
        parts += [_bar(left, 10, _BAR, colour), _text(left + _BAR + 5, 21, name)]
    for row, workload in enumerate(rows):
        parts.append(_text(_LABELS - 10, _TOP + row * _ROW + _BAR + 5, workload, 'text-anchor="end"'))
    for panel, (key, title, form) in enumerate(_PANELS):
        left = _LABELS + panel * _PANEL
        longest = max((figures[key] for pair in rows.values() for figures in pair.values()), default=1)
        parts.append(_text(left, _TOP - 12, title, 'font-weight="bold"'))
        for row, pair in enumerate(rows.values()):
            for number, (name, figures) in enumerate(pair.items()):
                top, length = _TOP + row * _ROW + number * (_BAR + 1), _BARS * figures[key] / longest
                parts += [
                    _bar(left, top, length, _COLOURS[name]),
                    _text(left + length + 5, top + 11, f"{figures[key]:{form}}"),
                ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def _bar(left: float, top: float, length: float, colour: str) -> str:
    return f'<rect x="{left}" y="{top}" width="{length:.1f}" height="{_BAR}" fill="{colour}"/>'


def _text(left: float, baseline: float, text: str, attributes: str = "") -> str:
    return f'<text x="{left:.1f}" y="{baseline}" {attributes}>{escape(text)}</text>'

"""Figures as Markdown, and as a chart."""

from html import escape

COLOURS = ("#2563eb", "#9ca3af", "#15803d", "#d97706", "#be185d")
LEFT, SPAN, BAR = 210, 430, 15


def table(head, rows):
    lines = [head, ["---"] + ["--:"] * (len(head) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


def chart(costs, names):
    """Bars on one linear scale, grouped by workload. `costs` is keyed by workload and server."""
    scale, y, previous, shapes = SPAN / max(costs.values()), 28, None, []
    for (workload, name), cost in costs.items():
        if workload != previous:
            y, previous = y + 12, workload
            shapes.append(_text(LEFT - 8, y + 11, workload, anchor="end"))
        width, colour = max(cost * scale, 1), COLOURS[names.index(name)]
        shapes.append(f'<rect x="{LEFT}" y="{y}" width="{width:.1f}" height="13" fill="{colour}"/>')
        shapes.append(_text(LEFT + width + 5, y + 11, f"{cost:.1f}  {name}"))
        y += BAR
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 {y + 14}" '
            'font-family="sans-serif" font-size="12" fill="#111827">',
            '<rect width="100%" height="100%" fill="white"/>',
            _text(LEFT, 22, "Server CPU per turn in milliseconds; less is better"),
            *shapes,
            "</svg>\n",
        ]
    )


def _text(x, y, text, anchor="start"):
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'

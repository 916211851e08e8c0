"""The style of every figure."""

import zlib
from collections.abc import Sequence
from typing import Any

from matplotlib.axis import Axis
from matplotlib.ticker import AutoLocator, LogLocator, NullLocator

STYLE: Any = {
    "text.parse_math": False,  # Methods are named by users.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.9",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "figure.constrained_layout.use": True,
    "figure.dpi": 200,
    "pdf.fonttype": 42,
}
# Paul Tol's palette, which is safe for color-blind readers.
COLORS = (
    *("#CC3311", "#0077BB", "#33BBEE", "#009988", "#EE7733"),
    *("#332288", "#AA4499", "#999933", "#882255", "#117733"),
    *("#000000", "#EE3377", "#CCAA00", "#6699CC", "#994F00", "#44AA99"),
)
MARKERS = "os^vDPX<>h*"
# Each has the color and marker of its index. Users' models have the remaining ones.
_BUILTIN_METHODS = (
    *("default", "paper-small", "no-orthogonality", "no-folding", "sept-small"),
    *("octree-capacity", "octree-ldpc", "gpcc-capacity", "codebook-capacity", "gpcc-ldpc"),
)


def get_line_style(index: int) -> dict[str, Any]:
    return {"color": COLORS[index % len(COLORS)], "marker": MARKERS[index % len(MARKERS)]}


def get_method_styles(methods: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A line style for each method that depends on its name, and not on the other methods.

    The exception is a user's model whose color is taken by an earlier one.
    """
    styles: list[dict[str, Any]] = []
    user_indices, used_indices = range(len(_BUILTIN_METHODS), len(COLORS)), set()
    for method in methods:
        if method["kind"] == "floor":
            styles.append({"color": "0.3", "linestyle": ":", "marker": "."})
            continue
        if method["name"] in _BUILTIN_METHODS:
            index = _BUILTIN_METHODS.index(method["name"])
        else:
            checksum = zlib.crc32(method["name"].encode(errors="backslashreplace"))
            start = checksum % len(user_indices)
            candidates = [*user_indices[start:], *user_indices[:start]]
            index = next(
                (i for i in candidates if i not in used_indices), len(COLORS) + len(styles)
            )
        used_indices.add(index)
        style = get_line_style(index) | {"zorder": 3 - len(styles) / 100}  # The first is on top.
        if method["kind"] == "bound":
            style |= {"linestyle": "--", "markerfacecolor": "none"}
        styles.append(style)
    return styles


def set_plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis with decimal numbers, such as 20 and 0.5, at any range."""
    low, high = axis.get_view_interval()
    steps = (1,) if high > 1000 * low else (1, 2, 5) if high > 25 * low else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=steps) if high > 3 * low else AutoLocator())
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())

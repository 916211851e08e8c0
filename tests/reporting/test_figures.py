import numpy as np
import pytest

from pcwt.model_store import load_fallback_cloud
from pcwt.reporting.figures import plan_figures
from pcwt.reporting.figures.style import get_method_styles

KINDS = {"mine": "learned", "silent": "bound", "no-signal": "floor"}


def plan_test_figures(*names, **options):
    """Every method but `mine` is always in outage."""
    operating_point = {"n": 16, "snr_db": 5.0}
    scores = {key + part: 1.0 for key in ("cd", "d1_db", "d2_db") for part in ("", "_ci95")}
    gallery = [{"method": name, "array": name, **operating_point} for name in names]
    results = {
        "methods": [{"name": name, "kind": KINDS[name]} for name in names],
        "rows": [
            {"method": m, "lost": 0.5 if m == "mine" else 1, **operating_point, **scores}
            for m in names
        ],
        "exhibits": {"gallery": gallery, "folding": [], "gram": [], "orthogonality": []},
    }
    return {figure.name: figure for figure in plan_figures(results | options)}


@pytest.mark.parametrize(("names", "last"), [(KINDS, ":"), (["mine", "silent"], "--")])
def test_a_method_in_outage_is_drawn_unless_it_would_hide_the_floor(names, last):
    panel = plan_test_figures(*names)["quality-snr"].draw().axes[0]
    assert [line.get_linestyle() for line in panel.lines] == ["-", last]


def test_hidden_methods_are_left_out_and_labels_replace_names():
    options = {"hidden_methods": ["silent"], "labels": {"mine": "Ours"}}
    (legend,) = plan_test_figures(*KINDS, **options)["quality-snr"].draw().legends
    assert [text.get_text() for text in legend.texts] == ["Ours", "no-signal"]


def test_a_method_keeps_its_color_whichever_others_are_drawn():
    def get_colors(*names):
        styles = get_method_styles([{"name": name, "kind": "learned"} for name in names])
        return [style["color"] for style in styles]

    assert get_colors("default", "mine", "sept-small")[:0:-1] == get_colors("sept-small", "mine")
    assert len(set(get_colors("default", *"abcdef"))) == 7


def test_the_gallery_marks_outages(chair):
    gallery = plan_test_figures(*KINDS)["gallery-n16"]
    assert gallery.caption.endswith("Always in outage: silent, no-signal.")
    outputs = np.stack([chair, load_fallback_cloud()]).astype(np.float16)
    panels = gallery.draw({"inputs": np.stack([chair, chair]), "mine": outputs}).axes
    assert [[text.get_text() for text in panel.texts] for panel in panels] == [[], [], [], ["lost"]]

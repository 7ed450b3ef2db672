import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image, ImageColor

import kernellab as kl
from kernellab.tuning.rows import Row, Study
from kernellab.views import palette
from kernellab.views.sketch import sketch
from tests.tuning.samples import recorded

KINDS = ["progress", "heatmap", "effects", "parallel", "resources", "roofline"]
STUDY = Study(("T",), "model_cycles", "k", "Test GPU")
FEW = [
    Row({"T": "$a_$"}, "ok", 5000.0),
    Row({"T": "<b>"}, "ok", 4000.0),
    Row({"T": 3}, "wrong", message="<i>"),
]
RESULTS = {
    "few": lambda: kl.TuneResult(STUDY, FEW),
    "one": lambda: kl.TuneResult(STUDY, FEW[:1]),
    "none ok": lambda: kl.TuneResult(STUDY, FEW[2:]),
    "20,000": lambda: recorded(xs=range(8, 175)),
}


def words(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return " ".join(text.get_text() for text in figure.findobj(Text))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", RESULTS)
def test_every_plot_names_its_device_and_units(name):
    result = RESULTS[name]()
    for kind in KINDS:
        figure = result.plot(kind, **({"flops": 1e9, "bytes": 1e7} if kind == "roofline" else {}))
        text = words(figure)
        assert isinstance(figure, Figure) and "Test GPU" in text
        timed = "(ms)" in text or "GFLOP/s" in text
        assert (timed, "modelled cycle" in text) == (name == "20,000", name != "20,000")


def test_a_heatmap_shows_each_cells_lowest_cost_and_marks_failures():
    result = recorded(xs=[32, 256])
    axes = result.plot("heatmap", x="Y", y="X").axes[0]
    lowest = result.table.pivot_table("time_ms", "X", "Y", "min", dropna=False)
    np.testing.assert_array_equal(axes.images[0].get_array().filled(np.nan), lowest)
    assert [c.get_offsets().tolist() for c in axes.collections if c.get_label() == "failed"] == [[[4, 1]]]


def test_a_roofline_puts_the_winner_at_its_rate():
    figure = recorded(xs=[32]).plot("roofline", flops=4e9, bytes=lambda UNROLL: 1e8 * UNROLL)
    (star,) = (c for c in figure.axes[0].collections if c.get_label() == "best")
    assert star.get_offsets().tolist() == [pytest.approx([40 / 3, 4000])]
    assert "1,000 GB/s" in words(figure)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("pie", {}, "progress, heatmap"),
        ("heatmap", {"x": "Z"}, "'Z' is not a tunable"),
        ("effects", {"x": "X"}, "takes no options"),
        ("roofline", {"flops": 1}, "flops= and bytes="),
        ("roofline", {"flops": 1, "bytes": 0}, "bytes is 0"),
    ],
)
def test_a_bad_request_is_refused(kind, options, message):
    with pytest.raises(kl.ArgumentError, match=message):
        recorded(xs=[32]).plot(kind, **options)


@pytest.mark.parametrize("costs", [[5.0], [0.0, 0.0], [0.0, 3.0], [1e-4, 5e3], [None, 2.0, 1.0]])
def test_a_live_frame_marks_the_best_and_the_failures(costs):
    png = sketch([("ok" if cost is not None else "fault", cost) for cost in costs], 9, "time (ms)", "k")
    colours = {colour for _, colour in Image.open(io.BytesIO(png)).convert("RGB").getcolors()}
    assert ImageColor.getrgb(palette.ORANGE) in colours
    assert (ImageColor.getrgb(palette.failure_colour("fault")) in colours) == (None in costs)


def test_users_text_stays_text_in_html():
    result = kl.TuneResult(STUDY, FEW)
    for html in (result._repr_html_(), kl.compare({"<i>": result})._repr_html_()):
        assert "&lt;b&gt;" in html and "&lt;i&gt;" in html and "<i>" not in html


def test_compare_never_sets_cycles_against_times():
    slow = recorded(xs=[64])
    failed = kl.TuneResult(replace(STUDY, metric="time_ms"), FEW[2:])
    both = kl.compare(slow, recorded(xs=[32]), modelled=kl.TuneResult(STUDY, FEW), broken=failed)
    assert list(both.table.name) == ["stencil", "stencil (2)", "modelled", "broken"]
    np.testing.assert_allclose(both.table.speedup, [1, 1.2, 1, np.nan])
    np.testing.assert_allclose(both.table.time_ms, [1.2, 1, np.nan, np.nan])
    assert len(both.plot().axes) == 2
    with pytest.raises(kl.ArgumentError, match="not a float"):
        kl.compare(1.5)

from random import Random
from xml.etree import ElementTree

from records import HOSTILE

from schedleak.reports.render import flame, markup

SVG = "{http://www.w3.org/2000/svg}"


def boxes(stacks):
    """Return each frame's tooltip, with its left edge, its width with the gap, and its row."""
    found = {}
    for group in ElementTree.fromstring(flame.svg(stacks, HOSTILE)).iter(f"{SVG}g"):
        x, y, width = (float(group.find(f"{SVG}rect").get(name)) for name in ("x", "y", "width"))
        found[group.findtext(f"{SVG}title")] = (x, width + 1, (y - flame.HEADING_PIXELS) / flame.ROW_PIXELS)
    return found


def test_widths_are_bytes_and_callees_lie_under_their_callers():
    stacks = [(["main", "b"], 100), (["main", "a"], 250), (["main", "a"], 50), (["idle"], 100), (["x"], -9)]
    assert boxes(stacks) == {
        "all (500 B, 100%)": (0, 1000, 0),
        "main (400 B, 80%)": (0, 800, 1),
        "a (300 B, 60%)": (0, 600, 2),
        "b (100 B, 20%)": (600, 200, 2),
        "idle (100 B, 20%)": (800, 200, 1),
    }


def test_names_stay_text():
    assert f"{markup.plain(HOSTILE)} (1 B, 100%)" in boxes([([HOSTILE, "\ud800"], 1)])


def test_a_deep_stack_keeps_the_frame_that_allocated():
    assert "f4999 (1 B, 100%)" in boxes([([f"f{n}" for n in range(5000)], 1)])


def test_a_large_profile_makes_a_small_file():
    rng = Random(0)
    names = [f"k8s.io/kubernetes/pkg/scheduler/{'x' * 200}.f{n}" for n in range(3)]
    stacks = [(rng.choices(names, k=60), rng.randrange(10**6)) for _ in range(2000)]
    assert len(flame.svg(stacks, "big").encode()) < 60_000


def test_a_profile_with_no_growth_says_so():
    assert "Nothing grew." in flame.svg([(["main"], 0)], "empty")

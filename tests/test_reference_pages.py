"""The reference pages say what the code does."""

import re

import pytest
import reference_pages
from msgspec import Struct
from reference_pages import PAGES, ROOT, UNDESCRIBED, regenerated

from schedleak.reports.render import FORMATS


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_generated_page_is_up_to_date_and_describes_everything(path):
    page = path.read_text()
    assert "<!-- generated: " in page
    assert regenerated(page) == page, "run `make reference`"
    assert UNDESCRIBED not in page


class Example(Struct):
    """An example."""

    old: int
    # the first half,
    new: list[str] | None  # and the second
    bare: float


def test_meanings_are_kept_while_fields_come_go_and_change_type(monkeypatch):
    monkeypatch.setattr(reference_pages, "Results", Example)
    old = "## Example\n\nOur words.\n\n| Field |\n"
    old += "| `old` | string | Kept \\| whole |\n| `gone` | string | Cut |\n"
    assert reference_pages.fields(old).splitlines()[2:] == [
        "Our words.",
        "",
        "| Field | Type | Meaning |",
        "|---|---|---|",
        "| `old` | integer | Kept \\| whole |",
        "| `new` | list of string or null | The first half, and the second |",
        f"| `bare` | number | {UNDESCRIBED} |",
    ]


def rows(page, heading):
    """Return the first cell of each row of the first table under a heading."""
    section = (ROOT / "docs" / page).read_text().partition(f"{heading}\n")[2].partition("\n#")[0]
    return re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)


def test_the_overview_has_every_command_and_only_options_that_exist():
    commands = dict(reference_pages.commands())
    listed = [usage for cell in rows("commands.md", "# Commands") for usage in re.findall("`(.*?)`", cell)]
    named = {usage: next(name for name in commands if usage.startswith(name)) for usage in listed}
    assert set(named.values()) == commands.keys()
    for usage, name in named.items():
        known = {spelling for param in commands[name].params for spelling in param.opts}
        assert set(re.findall(r"--[a-z-]+", usage)) <= known, usage


def test_the_table_of_formats_has_every_format():
    assert sorted(rows("reports.md", "## Formats")[1:]) == sorted(f"`{name}`" for name in FORMATS)

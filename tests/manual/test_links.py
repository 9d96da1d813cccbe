"""Every link between the repository's files leads somewhere. Links to other sites are not followed."""

import re
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from manual_support import MARKDOWN, ROOT

# The Markdown under tests/ is expected output, whose charts are not kept.
PAGES = sorted(
    str(page.relative_to(ROOT))
    for pattern in ("*.md", "docs/**/*.md", "examples/**/*.md", ".github/**/*.md")
    for page in ROOT.glob(pattern)
)


def links(page):
    for block in MARKDOWN.parse(page.read_text()):
        for token in [block, *(block.children or [])]:
            if token.type in ("link_open", "image"):
                yield token.attrs.get("href") or token.attrs["src"]
            elif token.type in ("html_block", "html_inline"):
                yield from re.findall(r'\b(?:href|src|srcset)="([^"]*)"', token.content)


def anchors(page):
    """Yield the anchors that GitHub gives the page's headings."""
    seen = Counter()
    for opening, heading in pairwise(MARKDOWN.parse(page.read_text())):
        if opening.type == "heading_open":
            words = "".join(each.content for each in heading.children if each.type in ("text", "code_inline"))
            anchor = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def broken_links(page):
    for link in links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        file = page.parent / unquote(url.path) if url.path else page
        names_a_heading = url.fragment and file.suffix == ".md"
        if not file.exists() or (names_a_heading and unquote(url.fragment) not in anchors(file)):
            yield link


@pytest.mark.parametrize("page", PAGES)
def test_no_link_is_broken(page):
    assert list(broken_links(ROOT / page)) == []


def test_a_missing_file_picture_or_heading_is_seen(tmp_path):
    (tmp_path / "other.md").write_text("# 1. The `run`, again\n# Twice\n# Twice\n```\n# Code\n```\n")
    good = ["other.md", "other.md#1-the-run-again", "other.md#twice-1", "#here", "https://example.com/x"]
    bad = ["gone.md", "other.md#twice-2", "other.md#code", "#there"]
    rows = "".join(f"| [link]({link}) |\n" for link in good + bad)
    (tmp_path / "page.md").write_text(f"# Here\n\n| a |\n|---|\n{rows}\n![picture](gone.svg)\n")
    assert list(broken_links(tmp_path / "page.md")) == [*bad, "gone.svg"]


def test_the_readme_leads_to_every_page_of_the_manual():
    listed = {ROOT / urlsplit(link).path for link in links(ROOT / "README.md")}
    assert [page for page in PAGES if page.startswith("docs/") and ROOT / page not in listed] == []

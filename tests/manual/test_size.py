"""The manual stays short enough to read. The sample report is output, and no part of it."""

from manual_support import ROOT, WALKTHROUGHS

MANUAL = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
MANUAL.remove(ROOT / "docs/sample-report/report.md")


def test_it_has_at_most_18_pages():
    assert len(WALKTHROUGHS) < len(MANUAL) <= 18


def test_it_has_at_most_25000_words_as_wc_counts_them():
    words = {str(page.relative_to(ROOT)): len(page.read_text().split()) for page in MANUAL}
    assert sum(words.values()) <= 25_000, words

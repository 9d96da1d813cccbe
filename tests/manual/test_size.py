"""The manual stays short enough to read. The sample report is output, and no part of it."""

from manual_support import ROOT, WALKTHROUGHS

from schedleak.reference_impl.unfixed import UNFIXED

FINDINGS = ROOT / "docs/findings.md"
MANUAL = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
MANUAL.remove(ROOT / "docs/sample-report/report.md")


def count(page):
    return len(page.read_text().split())


def test_it_has_at_most_18_pages():
    assert len(WALKTHROUGHS) < len(MANUAL) <= 18


def test_it_has_at_most_23100_words_besides_the_findings():
    words = {str(page.relative_to(ROOT)): count(page) for page in MANUAL if page != FINDINGS}
    assert sum(words.values()) <= 23_100, words


def test_the_findings_grow_with_upstreams_faults_by_at_most_110_words_each():
    assert count(FINDINGS) <= 110 * len(UNFIXED)

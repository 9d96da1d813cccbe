"""Nights go by holder. The runs are invented, and all else is the command's own work."""

import shutil
from pathlib import Path

import pytest
import records
from msgspec.structs import replace

from schedleak.bench.nightly import history, night
from schedleak.bench.nightly import suite as suites
from schedleak.bench.run import machine, runner
from schedleak.bench.verdict.allowed import excused, is_expected
from schedleak.reports import store
from schedleak.reports.record import Holder, Program, Track

STORED = Path(__file__).parents[2] / "reports/samples"
OLD, NEW = "Plugin.seen", "Plugin.seenPods"
KNOWN = "known_leak: not backported"


class Nights:
    """Each call is a night on which the given holders leak, at so many bytes a pod."""

    def __init__(self, home):
        self.home, self.jobs = home, []
        self.suite()

    def suite(self, *lines, top=""):
        keys = "".join(f"    {line}\n" for line in lines)
        (self.home / "suite.yaml").write_text(f"seeds: 1\n{top}\ncases:\n  - workload: steady-churn\n{keys}")

    def __call__(self, rates=(), attribution=True, **fields):
        def pool(jobs, report):
            for key, job in jobs.items():
                self.jobs.append(job)
                given = rates(job) if callable(rates) else rates
                yield key, runner.Outcome(invent(job, dict(given), fields), {}, "machine", 0.001)

        self.jobs = []
        request = night.Request(history=self.home / "history", out=self.home / "out", attribution=attribution)
        code = night.run(suites.load(self.home / "suite.yaml"), request, pool)
        self.results = store.load(self.home / "out/results.json")
        self.failure = " ".join(finding.message for finding in self.results.findings)
        self.remarks = " ".join(f"{each.kind}: {each.message}" for each in self.results.nightly.remarks)
        return code

    def accept(self):
        history.accept(self.home / "history", "last")

    def lose_history(self):
        shutil.rmtree(self.home / "history")

    def restore(self, release, **changes):
        """Begin with a released schedleak's nights, of which the last had a leak in this case."""
        *_, last = nights = history.load(STORED / release / "history").nights
        (case,) = suites.load(self.home / "suite.yaml").cases
        leaking = next(entry for entry in last.cases if entry.verdict == "leak")
        fields = {"case": case.name, "definition": case.definition, "holder": OLD, "breaches": []}
        last.cases, last.created = [replace(leaking, **fields | changes)], "2020-01-02"
        nights[0].created = "2020-01-01"
        for each in nights:
            history.add(self.home / "history", each)


def invent(job, rates, fields):
    run = records.run("clean", job.seed, case=job.case, allow=job.allow, artefacts={})
    run = replace(run, **fields)
    found = [
        excused(run, Holder(path, rate * 1000, keys=[f"key-of-{rate}"], inserted_at=f"plugin.go:{rate}"))
        for path, rate in rates.items()
        if path
    ]
    leaking = sum(each.bytes / 1000 for each in found if each.verdict == "leak") + rates.get("", 0)
    verdict = "leak" if leaking else "bounded" if found else "clean"
    run = replace(run, verdict=verdict, bytes_per_unit=leaking)
    return replace(run, holders=found, attributed_work=1000) if job.attribution or job.allow else run


@pytest.fixture
def nights(tmp_path, monkeypatch):
    for chart in ("memory", "trends"):  # the slow part, tested elsewhere
        monkeypatch.setattr(f"schedleak.reports.render.charts.{chart}", lambda *args: "")
    monkeypatch.setattr(machine, "fingerprint", lambda: "same")
    return Nights(tmp_path)


def test_a_known_leak_covers_the_holders_that_it_was_set_for_and_a_new_one_fails_every_night(nights):
    nights.suite(KNOWN)
    assert nights({OLD: 900}) == 0
    for began in ("it is new tonight", "it began on"):
        assert nights({OLD: 900, NEW: 30}) == 1
        assert (
            f"leaks 30 B/pod, held by {NEW}, which its known_leak does not cover; {began}" in nights.failure
        )
        assert f"leaks 900 B/pod, held by {OLD} (not backported)" in nights.remarks
    assert nights({OLD: 900}) == 0
    assert f"{NEW} stopped growing. It leaked 30 B/pod" in nights.remarks


def test_a_known_leak_is_for_what_failed_the_night_before_it_was_set(nights):
    assert nights({OLD: 900}) == 1
    nights.suite(KNOWN)
    assert nights({OLD: 900, NEW: 30}) == 1


@pytest.mark.parametrize("first", [{OLD: 900}, {}])
def test_a_known_leak_that_is_left_in_the_suite_does_not_cover_the_next_bug(nights, first):
    nights.suite(KNOWN)
    assert [nights(first), nights()] == [0, 0]
    assert "can leave the suite" in nights.remarks
    assert nights({NEW: 900}) == 1


def test_the_printed_line_names_the_holders_so_that_a_lost_history_excuses_nothing(nights, capsys):
    odd = {"(goroutines in main.(*Pool).run)": 900, 'jobs["a: #b"].seen[]': 50}
    nights.suite(KNOWN)
    assert nights(odd, leaked={"goroutines": 40}) == 0
    (line,) = nights.results.nightly.suite_lines.values()
    for page in ("report.md", "summary.md"):
        assert line in (nights.home / "out" / page).read_text()
    assert line in capsys.readouterr().out.splitlines()
    nights.suite(line)
    nights.lose_history()
    assert nights(odd | {NEW: 30}, leaked={"goroutines": 40}) == 1
    assert NEW in nights.failure and "goroutines" not in nights.failure
    assert f'"{NEW}": "say why"' in next(iter(nights.results.nightly.suite_lines.values()))
    assert nights(odd, leaked={"goroutines": 40}) == 0
    assert not nights.results.nightly.suite_lines


def test_one_line_serves_all_the_cases_of_an_item(nights):
    def rates(job):
        return {OLD if "1.34" in job.case else NEW: 900}

    targets = "targets: [reference@1.34, reference@1.35]"
    nights.suite(targets)
    assert nights(rates) == 1
    nights.suite(targets, *nights.results.nightly.suite_lines.values())
    assert nights(rates) == 0
    assert "can leave" not in nights.remarks
    assert nights({OLD: 900}) == 0
    assert f"has no leak in {NEW}, so that can leave its known_leak" in nights.remarks


def test_a_name_from_the_catalogue_covers_its_holders(nights):
    real = {"source": "binary", "programs": [Program("kube-scheduler", "1.37.2", "")]}
    nights.suite("known_leak: {claim-names-on-standby: reported}")
    assert nights({"cacheImpl.pvcRefCountsDelta": 75}, **real) == 0
    assert nights({"cacheImpl.pvcRefCountsDelta": 75, NEW: 30}, **real) == 1
    assert nights.results.findings[0].known == []


def test_a_variable_of_a_stripped_binary_stays_known_when_it_moves(nights):
    nights.suite(KNOWN)
    assert [nights({f"(package variable +0x{at}).items": 900}) for at in ("b24a0", "b2500")] == [0, 0]
    looking_past = records.run(expected=nights.jobs[-1].expected)
    assert is_expected(looking_past, "(package variable +0xb2500).items")
    assert not is_expected(looking_past, NEW)


def test_a_known_leak_covers_neither_new_threads_nor_new_growth_with_no_holder(nights):
    nights.suite(KNOWN)
    assert [nights({OLD: 900}), nights({OLD: 900, "": 1000})] == [0, 0]
    assert nights({OLD: 900, "": 5000}) == 1
    assert "which no holder explains" in nights.failure
    assert nights({OLD: 900}, leaked={"threads": 40}) == 1


def test_a_known_leak_does_not_pass_a_night_with_a_holder_that_there_was_no_time_to_judge(nights):
    nights.suite(KNOWN)
    samples = records.run().samples
    grown = {"entries": samples.work, "bytes": samples.work, "counted": samples.work}
    samples.tracks = [Track(path=NEW, cut_short=True, **grown)]
    assert nights({OLD: 900}, source="binary", samples=samples) == 3
    assert f"the budget ended before a bound could be shown for {NEW}" in nights.failure


def test_an_excuse_is_checked_even_with_no_attribution_and_a_sound_case_runs_once(nights):
    nights.suite(f"known_leak: {{{OLD}: why}}")
    assert (nights(), len(nights.jobs)) == (0, 1)
    assert nights({OLD: 900}, attribution=False) == 0
    assert [job.expected for job in nights.jobs] == [[], [OLD]]
    assert nights({OLD: 900, NEW: 30}, attribution=False) == 1


@pytest.mark.parametrize("excuse", ["known from the start", "known", "pasted", "accepted"])
def test_a_slow_leak_that_shows_only_past_the_first_is_excused_with_it(nights, excuse):
    def rates(job):
        return {OLD: 900} | ({NEW: 3} if OLD in job.expected else {})

    nights.suite(*[KNOWN] * (excuse == "known from the start"))
    assert nights(rates) == (excuse != "known from the start")
    if excuse == "accepted":
        nights.accept()
    else:
        nights.suite(*(nights.results.nightly.suite_lines.values() if excuse == "pasted" else [KNOWN]))
    assert (nights(rates), len(nights.jobs)) == (0, 2)


def test_so_is_a_still_slower_one_behind_that(nights):
    def rates(job):
        return dict([(OLD, 900), (NEW, 30), ("Other.kept", 1)][: len(job.expected) + 1])

    nights.suite(KNOWN)
    assert [nights(rates), nights(rates)] == [0, 0]


def test_accepting_a_night_accepts_each_of_its_holders_until_that_doubles_or_comes_back(nights):
    nights({OLD: 900, NEW: 300})
    nights.accept()
    assert nights({OLD: 900, NEW: 300}) == 0
    assert nights({OLD: 900, NEW: 300, "Other.kept": 20}) == 1
    assert "held by Other.kept; it is new tonight" in nights.failure
    assert nights({OLD: 900, NEW: 700}) == 1
    assert f"held by {NEW}, up from the 300 B/pod accepted" in nights.failure
    assert [nights({OLD: 900}), nights({OLD: 900, NEW: 300})] == [0, 1]


def test_a_night_says_which_began_and_which_stopped_while_another_leaks_throughout(nights):
    nights({OLD: 900, "Other.kept": 200})
    nights({OLD: 900, NEW: 30})
    assert f"{NEW} began to grow tonight, and leaks 30 B/pod." in nights.failure
    assert "Other.kept stopped growing" in nights.remarks
    nights({OLD: 900, "": 900})
    assert f"{NEW} stopped" not in nights.remarks  # it may be among the growth that has no holder


def test_a_holder_that_may_only_have_a_new_path_is_not_said_to_have_stopped(nights):
    nights({OLD: 900, "Other.kept": 200})
    nights({"Renamed.pods": 880, "Other.inner.kept": 20})
    assert "stopped" not in nights.remarks


def test_the_report_of_a_known_leak_has_its_holders_keys_and_lines(nights):
    nights.suite(KNOWN)
    nights({OLD: 900})
    report = (nights.home / "out/report.md").read_text()
    assert all(fact in report for fact in (OLD, "key-of-900", "plugin.go:900"))


def test_allow_excuses_one_holder_and_one_that_matches_nothing_is_pointed_out(nights):
    nights.suite(f"allow: {{{OLD}: One a tenant.}}", top="allow: {Plugin.gone: Once a cache.}")
    assert nights() == 0
    assert nights({OLD: 900}, peak_bytes=9_000_000) == 0
    assert nights.jobs[0].allow == {"Plugin.gone": "Once a cache.", OLD: "One a tenant."}
    assert f"--allow Plugin.gone --allow {OLD}" in nights.jobs[0].command
    assert [note.split()[1] for note in nights.results.notes] == ["Plugin.gone"]
    assert "One a tenant." in (nights.home / "out/report.md").read_text()
    assert nights({OLD: 900, NEW: 30}) == 1


@pytest.mark.parametrize("release", ["0.1.0", "9a3ed53"])
@pytest.mark.parametrize("excuse", ["known", "accepted"])
def test_a_history_that_named_only_the_top_holder_passes_and_then_goes_by_holder(nights, release, excuse):
    nights.suite(*[KNOWN] * (excuse == "known"))
    nights.restore(release, breaches=["leak"] * (excuse == "accepted"), bytes_per_unit=930)
    nights.accept()
    assert [nights({OLD: 900, NEW: 30}) for _ in range(2)] == [0, 0]
    assert nights({OLD: 900, NEW: 30, "Other.kept": 20}) == 1


@pytest.mark.parametrize("excuse", ["known", "accepted"])
def test_such_a_history_shows_a_much_faster_leak_to_be_new_only_if_it_was_measured_alike(nights, excuse):
    nights.suite(*[KNOWN] * (excuse == "known"))
    for changes, code in (({}, 1), ({"definition": "before ageing"}, 0)):
        nights.restore("9a3ed53", breaches=["leak"] * (excuse == "accepted"), **changes)
        nights.accept()
        assert nights({NEW: 9000, OLD: 900}) == code
        nights.lose_history()


def test_a_real_cases_baselines_start_again_now_that_it_is_aged(tmp_path):
    (tmp_path / "suite.yaml").write_text("cases: [{workload: steady-churn, targets: kube@1.34.3}]")
    (case,) = suites.load(tmp_path / "suite.yaml").cases
    assert case.definition != "e58167eab5e3"  # as 9a3ed53 stored it

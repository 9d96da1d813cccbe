"""What a report says holds a plugin's leak, and what it quotes, on a real scheduler."""

import gzip
from pathlib import Path

import pytest
from plugin_support import TARGET, run_plugins

from support import leaking, results, schedleak

pytestmark = pytest.mark.kube

SOURCE = Path(TARGET.removeprefix("go:"), "leaking.go")
SMALL = ("--set", "pods=15", "--horizon", 180)
SECRETS = (b"MADE-UP-TOKEN", b"made-up-password", b"DB_PASSWORD", b"@someone")


def line(code):
    """Return the end of the place that names the one line of leaking.go with this code."""
    (number,) = (number for number, text in enumerate(SOURCE.read_text().splitlines(), 1) if code in text)
    return f"(leaking.go:{number})"


def leak(plugins, folder, *options):
    done = run_plugins(plugins, folder, *options)
    assert done.returncode == 1, done.stdout + done.stderr
    assert not any(secret.decode() in done.stdout + done.stderr for secret in SECRETS)
    return results(folder / "out")["runs"][0]


def holder(run, ending):
    (found,) = (each for each in run["holders"] if each["path"].endswith(ending))
    return found


def files_with_secrets(folder):
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    files |= {path: gzip.decompress(data) for path, data in files.items() if path.suffix == ".gz"}
    return {path.name for path, data in files.items() if any(secret in data for secret in SECRETS)}


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    """One run of three plugins that share no memory. Two of them call a field `queue`."""
    folder = tmp_path_factory.mktemp("quiet")
    return folder / "out", leak("Text+Resliced+NoForget", folder, *SMALL)


def test_no_file_has_what_the_workload_did_not_supply(quiet):
    out, run = quiet
    assert schedleak("report", out, "--format", "issue").returncode == 0
    assert files_with_secrets(out) == set()
    for ending in (".byToken", ".byMarkup", ".env"):
        assert (holder(run, ending)["keys"], holder(run, ending)["quoting"]) == ([], "withheld")
    names = holder(run, ".failures")
    assert (names["keys"][0][:12], names["quoting"]) == ("default/pod-", "supplied")
    for name in ("report.md", "issue.md"):
        assert "`--show-keys`" in (out / name).read_text()


def test_a_slice_holds_what_lies_outside_its_bounds(quiet):
    _, run = quiet
    (queue,) = (each for each in run["holders"] if each["path"].startswith("resliced.queue"))
    assert queue["path"] == "resliced.queue"
    assert queue["count"] == pytest.approx(run["attributed_work"], abs=5)
    assert queue["bytes"] > 1000 * queue["count"]
    assert any("queue has a length of only 0" in note for note in run["notes"])
    assert queue["made_at"].endswith(line("make([]*v1.Pod, 0, 1<<20)"))


@pytest.mark.slow
def test_show_keys_quotes_the_rest(tmp_path):
    run = leak("Text", tmp_path, *SMALL, "--show-keys")
    assert holder(run, ".byToken")["keys"][0].startswith("Bearer ")
    assert files_with_secrets(tmp_path / "out") == {"results.json", "report.md"}
    assert "Look for secrets" in (tmp_path / "out" / "report.md").read_text()


def test_many_leaks_at_once_each_get_their_own_line(tmp_path):
    plugins = "Buffer+Resliced+DeferInLoop+Handlers+ChildCtx+AfterFunc+Ticker1s+ValuesGrow+Resync60s"
    run = leak(plugins, tmp_path, *SMALL)
    assert run["follows"]["unit"] == "pod"
    for ending, code in {
        ".log.buf": "fmt.Fprintf(&a.log",
        ".defers": "defer func() { println",
        ".listeners": "AddEventHandler(",
        "(*Group).Start.func1)": "AddEventHandler(",
        ".children": "context.WithCancel(",
        ".timers.heap": "time.AfterFunc(",
        ".trails[]": "trail := append(",
    }.items():
        assert holder(run, ending)["inserted_at"].endswith(line(code))
    report = (tmp_path / "out" / "report.md").read_text()
    assert "/event" not in report
    assert all(f"| `{each['path']}`" in report for each in run["holders"][:10])


def test_a_metric_that_gains_series_is_named_with_its_label(tmp_path):
    found = holder(leak("SeriesPerPod", tmp_path, *SMALL), ".metrics")
    assert (found["path"], found["label"]) == ("(metric plugin_bindings_total).metrics", "pod")
    assert "`pod`" in (tmp_path / "out/report.md").read_text()


@pytest.mark.parametrize(
    ("plugin", "paths"),
    [
        ("IgnoresTombstones", ["plugin.does.namespaces"]),
        pytest.param("ReadsTombstones", [], marks=pytest.mark.slow),
    ],
)
def test_missed_deletes_finds_a_handler_that_ignores_tombstones(tmp_path, plugin, paths):
    done = run_plugins(plugin, tmp_path, *SMALL, "--set", "hazard_rate=0.3", workload="missed-deletes")
    assert done.returncode == len(paths), done.stdout + done.stderr
    assert [each["path"] for each in leaking(results(tmp_path / "out")["runs"][0])] == paths

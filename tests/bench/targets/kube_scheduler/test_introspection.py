"""Reading a scheduler's log, stacks and metrics."""

import pytest

from schedleak.bench.cluster.component import telling_lines
from schedleak.bench.targets.kube_scheduler import introspection

PREBIND = "runtime.(*frameworkImpl).runPreBindPlugin"
POLL = "k8s.io/apimachinery/pkg/util/wait.loopConditionUntilContext"
AT = b"I0101 00:00:00.000000 1 file.go:1] "


def test_the_log_is_followed_in_whole_lines(tmp_path):
    path = tmp_path / "log"
    lines = [
        b'"Add event for node" node="a"',
        b'"Update event for node" node="a"',
        b'"Add event for unscheduled pod" pod="default/7"',
        b'"Add event for unscheduled pod" pod="schedleak-sentinel/1"',
        b'"Attempting to schedule pod" pod="default/7"',
        b'"Error scheduling pod; retrying" err="no" pod="default/7"',
        b'"Delete event for unscheduled pod" pod="schedleak-sentinel/1"',
    ]
    whole = b"".join(AT + line + b"\n" for line in lines)
    log = introspection.Log(path)
    path.write_bytes(whole[:-5])
    log.read()
    assert (log.node_events, log.attempts, log.sentinel, log.errors) == (2, 1, 1, {b"default/7": 1})
    path.write_bytes(whole)
    log.forget()
    assert (log.node_events, log.attempts, log.sentinel, log.errors) == (2, 1, 2, {})


@pytest.mark.parametrize(
    ("state", "frames", "expected"),
    [
        ("sync.Cond.Wait, 2 minutes", "k8s.io/kubernetes/pkg/scheduler.(*Scheduler).ScheduleOne", (0, 0, 0)),
        ("runnable", "k8s.io/kubernetes/pkg/scheduler.(*Scheduler).ScheduleOne", (0, 1, 0)),
        ("sync.Mutex.Lock", "k8s.io/client-go/tools/cache.(*processorListener).run", (1, 1, 0)),
        ("chan receive", "k8s.io/client-go/tools/cache.(*processorListener).run", (0, 0, 0)),
        ("select", "k8s.io/client-go/rest.(*Request).Do", (0, 0, 1)),
        ("select", "k8s.io/kubernetes/pkg/scheduler.(*HTTPExtender).send", (0, 0, 1)),
        ("select", "golang.org/x/net/http2.(*ClientConn).healthCheck", (0, 0, 1)),
        ("running", "k8s.io/apiserver/pkg/server/mux.ServeHTTP\nnet/http.(*conn).serve", (0, 0, 0)),
    ],
)
def test_what_a_goroutine_is_doing(state, frames, expected):
    stacks = f"goroutine 1 [select]:\nmain.main()\n\ngoroutine 52 [{state}]:\n{frames}()\n"
    found = introspection.activity(stacks.encode())
    assert (found.handling, found.working, found.calling) == expected


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (["k8s.io/client-go/rest.(*Request).Do", "scheduler.(*Scheduler).ScheduleOne"], (1, 0)),
        (["main.(*heldPod).awaitRelease", "scheduler.(*Scheduler).ScheduleOne"], (1, 0)),
        (["main.(*heldPod).awaitRelease", PREBIND], (0, 0)),
        (["k8s.io/client-go/rest.(*Request).Do", PREBIND], (0, 0)),
        (["net/http.(*persistConn).roundTrip", POLL, PREBIND], (0, 0)),
        ([POLL, PREBIND], (0, 1)),
    ],
)
def test_whether_the_loop_is_stopped_and_whether_a_prebind_only_sleeps(frames, expected):
    calls = "".join(f"{frame}()\n\tfile.go:1\n" for frame in frames)
    found = introspection.activity(f"goroutine 52 [select]:\n{calls}".encode())
    assert (found.loop_waits, found.polling) == expected


def test_a_binding_cycle_that_awaits_its_prebind_plugins_is_not_one_of_them():
    cycle = "goroutine 2 [sync.WaitGroup.Wait]:\nruntime.(*frameworkImpl).RunPreBindPlugins()\n"
    plugin = (
        f"goroutine 3 [select]:\n{POLL}()\n{PREBIND}()\nruntime.(*frameworkImpl).RunPreBindPlugins.func2()\n"
    )
    found = introspection.activity(f"{cycle}\n{plugin}".encode())
    assert (found.prebinding, found.polling) == (1, 1)


def test_an_informer_is_between_watches_only_outside_its_list_and_watch():
    informer = "k8s.io/client-go/tools/cache.(*Reflector)."
    asleep = f"goroutine 2 [select]:\nwait.BackoffUntil()\n{informer}RunWithContext()\n"
    watching = f"goroutine 3 [select]:\n{informer}ListAndWatchWithContext()\n{informer}RunWithContext()\n"
    assert introspection.activity(f"{asleep}\n{watching}\n{watching}".encode()).between_watches == 1


def test_the_end_of_an_earlier_attempt_is_news(tmp_path):
    (path := tmp_path / "log").write_bytes(AT + b'"Attempting to schedule pod" pod="default/a"\n')
    log = introspection.Log(path)
    before = log.read()
    path.write_bytes(path.read_bytes() + AT + b'"Successfully bound pod to node" pod="default/a"\n')
    assert log.read() > before


@pytest.mark.parametrize(
    "names", [["scheduler_cache_size"], ["cache_size"], ["scheduler_cache_size", "cache_size"]]
)
def test_gauges_have_the_same_names_in_every_release(names):
    lines = [f'scheduler_{name}{{type="{kind}"}} 4' for name in names for kind in ("pods", "assumed_pods")]
    lines += [
        'scheduler_inflight_events{event="PodPopped"} 1',
        'scheduler_inflight_events{event="NodeUpdateLabel"} 4e+03',
        'scheduler_pending_pods{queue="active"} 2',
        'scheduler_pending_pods{queue="backoff"} 3',
        'scheduler_pending_pods{queue="pending"} 0',
        "scheduler_pending_pods_other 99",
    ]
    assert introspection.gauges("".join(line + "\n" for line in lines).encode()) == {
        "cached_pods": 4,
        "assumed_pods": 4,
        "in_flight_pods": 1,
        "in_flight_events": 4001,
        "pending_pods": 5,
        "active_queue": 2,
        "backoff_queue": 3,
        "pending_queue": 0,
    }


def test_a_logs_tail_shows_the_cause_and_not_the_harness_polling():
    cause = 'E0101 00:00:0{}.0 1 reflector.go:1] "Failed to watch" type="*v1alpha3.DeviceTaintRule"'
    polling = 'I0101 00:00:09.0 1 httplog.go:135] "HTTP" verb="GET" URI="/healthz"'
    chatter = [f'I0101 00:00:09.0 1 reflector.go:2] "Listing" n={n}' for n in range(30)]
    shown = telling_lines([cause.format(1), cause.format(2), *chatter, *[polling] * 100])
    assert shown == [cause.format(2), *chatter[-12:]]


def test_a_group_that_waits_for_its_victims_counts_as_retrying(tmp_path):
    group = 'podGroupType="podgroup" podGroup="default/job"'
    (path := tmp_path / "log").write_text(
        f'I1226 a.go:1] "Attempting to schedule pod group" {group}\n'
        f'I1226 a.go:2] "Updating pod condition and node" {group} pod="default/a" nominatedNodeName="n"\n'
        f'I1226 a.go:2] "Updating pod condition and node" {group} pod="default/b" nominatedNodeName=""\n'
        'I1226 a.go:2] "Updating pod condition and node" pod="default/lone" nominatedNodeName="n"\n'
    )
    log = introspection.Log(path)
    log.read()
    assert (log.attempts, log.errors) == (1, {b"default/a": 1})

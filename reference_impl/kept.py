"""What upstream keeps for a while, up to a number, or on purpose. None of it is a leak.

A run measures lifetimes and capacities for itself. These entries name what it found, and stand in only
where it could not measure, or where upstream means to keep something for longer than a useful bound.
"""

from dataclasses import dataclass

from .fixes import Release
from .paths import is_among, passes_through

MINUTE, DAY = 60, 24 * 60 * 60

_KUBE, _YUNIKORN = "kube-scheduler", "yunikorn"
_PARTITION = "RMProxy.schedulerEventHandler.clusterContext.partitions[]"
_CORE = "github.com/apache/yunikorn-core/pkg/"
_METRIC_BUFFERS = ("bufferCh", "aggregatedInflightEventMetricBufferCh")


@dataclass(frozen=True)
class Kept:
    name: str
    summary: str
    holders: tuple[str, ...] = ()  # whole paths, each from a type of upstream's
    steps: tuple[str, ...] = ()  # for a library's container, which lies under whatever uses the library
    fields: tuple[str, ...] = ()  # each as `Struct.field`, by which a walk knows it under any path
    functions: tuple[str, ...] = ()  # for a profile: its stacks have a frame that starts so
    lifetime_seconds: float | None = None  # the longest, with the wait for a sweep
    capacity: int | None = None  # entries
    capacity_per: str = ""  # what `capacity` is for each of
    listed: bool = False  # it is among a run's holders, like one with a lifetime, as it can grow large
    by_design: bool = False  # its bound is of no help, but upstream means it so
    shared: bool = False  # leaks fill the same holder, so only a measurement can tell that this is the cause
    program: str = ""  # empty for a library, which any Go program may have
    first_release: Release = (0, 0, 0)
    fixed_in: Release | None = None
    upstream: str = ""

    def has(self, path: str) -> bool:
        return is_among(path, self.holders) or any(passes_through(path, each) for each in self.steps)

    def is_in(self, program: str, release: Release) -> bool:
        in_range = release >= self.first_release and (self.fixed_in is None or release < self.fixed_in)
        return self.program in ("", program) and in_range


EVENT_CACHE = Kept(
    "event-cache",
    "client-go keeps each Event that it records for 6 minutes, and then until its next sweep.",
    ("eventBroadcasterImpl.eventCache",),
    steps=(".eventsv1Broadcaster.eventCache",),
    fields=("eventBroadcasterImpl.eventCache",),
    functions=(
        "k8s.io/client-go/tools/events.(*eventBroadcasterImpl).recordToSink",
        "k8s.io/client-go/tools/events.(*recorderImpl).",
    ),
    lifetime_seconds=12 * MINUTE,
)

KEPT = (
    EVENT_CACHE,
    Kept(
        "event-correlator",
        "client-go's older recorder remembers its latest Events in three caches, to merge and to limit them.",
        ("EventCorrelator",),
        fields=("(*eventBroadcasterImpl).StartRecordingToSink.func",),  # only that closure has them
        functions=("k8s.io/client-go/tools/record.",),
        capacity=3 * 4096,
        listed=True,
    ),
    Kept(
        "native-histogram-buckets",
        "A native histogram of Prometheus adds a bucket when it first sees a value of that size.",
        steps=(".nativeHistogramBucketsPositive", ".nativeHistogramBucketsNegative"),
        fields=tuple(f"histogramCounts.nativeHistogramBuckets{sign}" for sign in ("Positive", "Negative")),
        functions=("github.com/prometheus/client_golang/prometheus.addToBucket",),
        capacity=160,
        capacity_per="histogram",
    ),
    Kept(
        "http2-header-tables",
        "An HTTP/2 connection remembers its latest headers, such as a request's path, up to 4 KiB each way."
        " Each open watch keeps those of its answer.",
        steps=tuple(f".{owner}.dynTab.table" for owner in ("henc", "hpackEncoder", "ReadMetaHeaders")),
        # The server renews a watch after 5 to 10 minutes. `resTrailer` points into `res`.
        fields=("dynamicTable.table", "clientStream.res", "clientStream.resTrailer"),
        capacity=128,  # an entry counts as at least 32 bytes
        capacity_per="connection",
    ),
    Kept(
        "tls-session-keys",
        "A TLS server of Go's makes a key for its session tickets each day, and keeps those of a week.",
        steps=(".autoSessionTicketKeys",),
        capacity=7,
    ),
    Kept(
        "buffered-metrics",
        "kube-scheduler queues measurements in channels of 1,000 slots, and empties them once a second.",
        tuple(
            f"{owner}.metricsRecorder.{buffer}"
            for owner in ("PriorityQueue", "PriorityQueue.activeQ", "frameworkImpl")
            for buffer in _METRIC_BUFFERS
        ),
        steps=tuple(f".(MetricAsyncRecorder).{buffer}" for buffer in _METRIC_BUFFERS),
        fields=tuple(f"MetricAsyncRecorder.{buffer}" for buffer in _METRIC_BUFFERS),
        functions=("k8s.io/kubernetes/pkg/scheduler/metrics.(*MetricAsyncRecorder).Observe",),
        capacity=1000,
    ),
    Kept(
        "deleted-pods-past-slice-end",
        "A node's lists of pods keep deleted ones past their ends, up to the most that the node has had.",
        tuple(
            f"cacheImpl.nodes[].info.Pods{which}"
            for which in ("", "WithAffinity", "WithRequiredAntiAffinity")
        ),
        capacity=110,  # the pods that a node takes by default
        capacity_per="node",
        shared=True,  # with pods that the cache fails to forget
        program=_KUBE,
        fixed_in=(1, 36, 0),
        upstream="https://github.com/kubernetes/kubernetes/pull/135330",
    ),
    Kept(
        "deleted-waiter-requeued",
        "A pod that is deleted while it waits at Permit can be put back among the unschedulable pods, until"
        " the queue tries it again after five minutes.",
        ("PriorityQueue.unschedulablePods.podInfoMap", "PriorityQueue.unschedulableEntities.entityInfoMap"),
        lifetime_seconds=5.5 * MINUTE,
        shared=True,  # with gated pods, which are never tried again
        program=_KUBE,
    ),
    Kept(
        "deleted-gang-member-waits",
        "A member of a gang that is deleted while it is in Filter waits five minutes at Permit. Meanwhile it"
        " holds its room and a goroutine, and the queue keeps every event.",
        (
            "frameworkImpl.waitingPods.pods",
            "PriorityQueue.activeQ.inFlightEvents",
            "PriorityQueue.activeQ.inFlightPods",
        ),
        lifetime_seconds=5 * MINUTE,
        shared=True,
        program=_KUBE,
        first_release=(1, 35, 0),
    ),
    Kept(
        "yunikorn-finished-applications",
        "YuniKorn's core keeps a completed or rejected application for three days, and then until its daily"
        " sweep, so that users can look it up.",
        (f"{_PARTITION}.completedApplications", f"{_PARTITION}.rejectedApplications"),
        lifetime_seconds=4 * DAY,
        by_design=True,
        program=_YUNIKORN,
    ),
    Kept(
        "yunikorn-metrics-history",
        "YuniKorn's core adds one record a minute for its web page, to a ring that is full after a day.",
        ("InternalMetricsHistory.records",),
        steps=(".metricsHistory.records", ".imHistory.records", ".(InternalMetricsHistory).records"),
        fields=("InternalMetricsHistory.records",),
        functions=(f"{_CORE}metrics/history.(*InternalMetricsHistory).Store",),
        capacity=1440,
        program=_YUNIKORN,
    ),
)

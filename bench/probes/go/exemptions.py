"""Growth in a Go program that is known to be harmless."""

from typing import NamedTuple


class Exempt(NamedTuple):
    name: str
    reason: str
    paths: tuple[str, ...]  # fields, each as `Struct.field`. Whatever only they keep alive is exempt
    functions: tuple[str, ...] = ()  # where there is no walk, the stacks with a frame that starts so


EVENT_CACHE = Exempt(
    "client-go Event cache",
    "The client keeps each Event that it records until a sweep, the first of which comes after 12 minutes.",
    paths=("eventBroadcasterImpl.eventCache",),
    functions=(
        "k8s.io/client-go/tools/events.(*eventBroadcasterImpl).recordToSink",
        "k8s.io/client-go/tools/events.(*recorderImpl).",
    ),
)

NATIVE_HISTOGRAMS = Exempt(
    "Prometheus native histograms",
    "A native histogram adds a bucket when it first sees a value of that size, up to a fixed number.",
    paths=(
        "histogramCounts.nativeHistogramBucketsPositive",
        "histogramCounts.nativeHistogramBucketsNegative",
    ),
    functions=("github.com/prometheus/client_golang/prometheus.addToBucket",),
)

HEADER_TABLES = Exempt(
    "HTTP/2 header tables",
    "Each connection remembers its latest headers, such as a request's path, up to 4 KiB each way.",
    paths=("dynamicTable.table",),
)

METRIC_BUFFERS = Exempt(
    "Buffered metrics",
    "kube-scheduler queues measurements in channels of 1,000 slots, and empties them once a second.",
    paths=("MetricAsyncRecorder.bufferCh", "MetricAsyncRecorder.aggregatedInflightEventMetricBufferCh"),
    functions=("k8s.io/kubernetes/pkg/scheduler/metrics.(*MetricAsyncRecorder).Observe",),
)
USUAL_EXEMPTIONS = (EVENT_CACHE, NATIVE_HISTOGRAMS, HEADER_TABLES, METRIC_BUFFERS)

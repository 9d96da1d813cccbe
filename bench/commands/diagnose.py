"""`schedleak diagnose`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from . import options

Paths = Annotated[
    list[Path] | None,
    Argument(
        metavar="[PATH]...",
        help="Profiles, cores, snapshots, Prometheus replies, Grafana exports, saved /metrics, or folders.",
    ),
]
Release = Annotated[
    str, Option(metavar="VERSION", help="The scheduler's release, such as 1.34.3, if the data do not say.")
]
Limit = Annotated[str, Option(metavar="SIZE", help="Its memory limit, such as 2Gi, to get the time left.")]
Replica = Annotated[str, Option(metavar="NAME", help="Diagnose only this pod or instance.")]
SteadyLoad = Annotated[
    bool, Option("--steady-load", help="The cluster did not grow. For data that do not count its pods.")
]
Metric = Annotated[str, Option(metavar="NAME", help="The memory metric of series that do not name theirs.")]
Timezone = Annotated[
    str,
    Option(metavar="ZONE", help="The zone of times that name none, such as Europe/Berlin. UTC otherwise."),
]
Prometheus = Annotated[str, Option(metavar="URL", help="Query this Prometheus server.")]
Selector = Annotated[str, Option(metavar="MATCHERS", help="The scheduler's labels in Prometheus.")]
Since = Annotated[str, Option(metavar="DURATION", help="How far back to query, such as 90m or 7d.")]
Until = Annotated[
    str, Option(metavar="TIME", help="Query up to this time, such as 2026-01-31T14:00Z, not now.")
]
Url = Annotated[str, Option("--url", metavar="URL", help="Watch the scheduler that serves at this address.")]
Duration = Annotated[str, Option("--duration", metavar="DURATION", help="How long to watch.")]
Step = Annotated[str, Option(metavar="DURATION", help="The time between readings of a query or a watch.")]
TokenFile = Annotated[Path | None, Option(metavar="FILE", help="Send the bearer token in this file.")]
Header = Annotated[
    list[str] | None,
    Option(
        metavar="'NAME: VALUE'", help="Send this header, such as X-Scope-OrgID. Its value is never saved."
    ),
]
CaFile = Annotated[Path | None, Option(metavar="FILE", help="Trust the certificate authority in this file.")]
CertFile = Annotated[Path | None, Option(metavar="FILE", help="Show this client certificate.")]
KeyFile = Annotated[Path | None, Option(metavar="FILE", help="The client certificate's key.")]
SkipVerify = Annotated[
    bool, Option("--insecure-skip-tls-verify", help="Accept any certificate, such as a self-signed one.")
]
Timeout = Annotated[
    float, Option(metavar="SECONDS", min=0.1, max=86_400, help="How long to wait for a server.")
]


def main(
    paths: Paths = None,
    out: options.Out = options.DEFAULT_OUT,
    release: Release = "",
    limit: Limit = "",
    replica: Replica = "",
    steady_load: SteadyLoad = False,
    metric: Metric = "",
    timezone: Timezone = "",
    executable: options.Executable = None,
    show_keys: options.ShowKeys = False,
    prometheus: Prometheus = "",
    selector: Selector = 'job="kube-scheduler"',
    since: Since = "6h",
    until: Until = "",
    url: Url = "",
    duration: Duration = "30m",
    step: Step = "15s",
    token_file: TokenFile = None,
    header: Header = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
    skip_verify: SkipVerify = False,
    timeout: Timeout = 60,
) -> None:
    """Say whether a scheduler in production leaks, from its metrics, profiles and heaps."""
    from .. import durations
    from ..diagnose import arguments, session
    from ..diagnose.readers.http import Access
    from ..diagnose.runs import Settings

    headers = arguments.headers(header or [])
    zone = arguments.zone(timezone)
    end = arguments.moment("--until", until, zone)
    sources = session.Sources(
        paths=paths or [],
        metric=arguments.memory_metric(metric),
        zone=zone,
        executable=executable,
        show_keys=show_keys,
        prometheus=prometheus,
        selector=selector,
        start=end - durations.seconds("--since", since),
        end=end,
        url=url,
        watch_seconds=durations.seconds("--duration", duration),
        step_seconds=durations.seconds("--step", step),
        access=Access(token_file, ca_file, cert_file, key_file, skip_verify, timeout, headers),
    )
    settings = Settings(arguments.release(release), arguments.limit(limit), replica, steady_load)
    raise Exit(session.execute(sources, settings, out))

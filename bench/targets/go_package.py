"""The kind `go:DIR[@REV]`: the user's own scheduler, built from source and run like any kube-scheduler."""

from collections.abc import Sequence

from msgspec.structs import replace

from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Workload

from ..job import SchedulerOptions, TargetSpec
from .base import needs
from .described.checkout import Checkout, recognised
from .go_address import address
from .kube_scheduler import PluginScheduler, StockScheduler, arm_options, settings


class GoPackage(StockScheduler):
    traits = PluginScheduler.traits  # until a build shows that the plugins cannot be added
    forms = {
        "go:DIR": "your kube-scheduler's main package, or a checkout of Volcano, KAI or Kueue, as it stands",
        "go:DIR@REV": "the same at a git revision, such as go:./cmd/scheduler@main",
    }

    def parse(self, text: str, options: SchedulerOptions) -> TargetSpec:
        found = address(text)
        if not (found.revision or found.path.is_dir()):
            raise InputError(f"target {text!r}: {found.folder} is not a folder")
        if recognised(found.path):
            return Checkout().parse(text, options)
        return TargetSpec(
            name=text, kind="go", traits=self.traits, options=arm_options.split(text, options)[1]
        )

    def refusal(self, spec: TargetSpec, workload: Workload, missing: Sequence[str]) -> InputError:
        if not set(missing) <= set(settings.PLUGIN_STAGES):
            return super().refusal(spec, workload, missing)
        return InputError(
            f"{workload.name} waits at {', '.join(missing)}, and the plugin for that cannot be added to"
            f" {spec.name}. Its code must call upstream's app.NewSchedulerCommand, with upstream's interfaces"
        )

    def prepare(self, spec: TargetSpec, workload: Workload) -> TargetSpec:
        """Build it once. A spec that has its binary keeps it, even if the sources have changed since."""
        from ..cluster.releases import stated_release
        from .kube_scheduler import checkout

        if not spec.path:
            settings.check_options(spec, workload)  # before the build, which may take minutes
            found, stated = address(spec.name), spec.options.release and stated_release(spec.options.release)
            built = checkout.build(spec.name, found.path, found.revision, stated)
            options = replace(spec.options, release=built.version)
            spec = replace(
                spec, path=str(built.binary), commit=built.commit, notes=built.notes, options=options
            )
            if not built.overlaid:
                spec = replace(spec, traits=StockScheduler.traits)
        if missing := sorted(needs(workload).difference(spec.traits.abilities)):
            raise self.refusal(spec, workload, missing)
        return super().prepare(spec, workload)

    def with_coverage(self, spec: TargetSpec) -> TargetSpec:
        from .kube_scheduler import checkout

        found = address(spec.name)
        built = checkout.build(spec.name, found.path, found.revision, spec.version, covered=True)
        return replace(spec, path=str(built.binary))

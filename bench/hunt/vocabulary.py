"""What sequences on one target are made of. It is all that the generator knows about the target."""

from collections.abc import Callable, Iterable
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from schedleak.workloads import traffic
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Create, DropWatch, Hold, Manifest, Op, Stage, Update, Workload

from ..builds.versions import release
from ..job import TargetSpec
from ..targets import kinds
from ..targets.base import DROP_WATCH, STANDBY
from .features import (
    APPLICATION_FEATURES,
    FEATURES,
    LASTING_NODE,
    NODE_CHANGES,
    PASSING_NODE,
    Companion,
    Feature,
    fresh,
    merged,
)
from .sample import Sample
from .sequence import (
    CREATE_MAIN_NODE,
    LASTING,
    MAIN_NODE,
    OBJECT_PREFIX,
    RESIZED,
    SECOND_PROFILE,
    Sequence,
    features_in,
    is_pod,
    template_with,
)
from .site import Site, raised

ONE_NODE = Workload(
    name="hunt", templates={CREATE_MAIN_NODE.template: LASTING_NODE}, setup=[CREATE_MAIN_NODE]
)
CHANGED_SUFFIX = "-changed"  # of the template with which a companion is updated
FIRST_RELEASE_THAT_RESIZES = (1, 33)
CROWD = 12  # pods that share some objects


class Vocabulary(Struct, frozen=True):
    features: dict[str, Feature]
    stages: list[Stage]
    drops_watch: bool
    resizes: bool
    standby: bool
    virtual_time: (
        bool  # waits and relists cost nothing, and a cluster that a sequence spoils is soon replaced
    )
    left_out: dict[str, str] = {}  # what this target cannot do, each with the reason
    site: Site = Site()

    @classmethod
    def of(cls, target: TargetSpec, sample: Sample | None = None) -> "Vocabulary":
        """Return all that a prepared target admits. Its oracle may still object to some features."""
        abilities = target.traits.abilities
        site = Site.suiting(sample) if sample else Site()
        offered = [*(sample.features if sample else []), *map(site.scaled, FEATURES)]
        offered += APPLICATION_FEATURES if target.traits.applications else ()
        stages = [stage for stage in get_args(Stage) if stage in abilities]
        resizes = target.traits.scheduler_options and release(target.version) >= FIRST_RELEASE_THAT_RESIZES
        whole = cls(
            {}, stages, DROP_WATCH in abilities, resizes, STANDBY in abilities, target.traits.virtual_time
        )
        left_out = {}

        def admits(what: str, workload: Workload) -> bool:
            try:
                kinds.check(target, workload)
            except InputError as error:
                left_out[what] = str(error)
            return what not in left_out

        def holding(stage: Stage) -> Workload:
            return Workload(name="a sequence", round=[Hold("pod", stage)])

        return replace(
            whole,
            # Until `narrowed` has chosen between features of one name, each has a key of its own.
            features={str(n): each for n, each in enumerate(offered) if admits(each.name, whole.alone(each))},
            stages=[stage for stage in stages if admits(f"holds at {stage}", holding(stage))],
            standby=whole.standby and admits("a standby replica", Workload(name="a sequence", standby=True)),
            left_out=left_out,
            site=site,
        )

    def narrowed(self, objection: Callable[[Feature], str], more: Iterable[Feature] = ()) -> "Vocabulary":
        """Return it with more features, and without those to which there is an objection."""
        features: dict[str, Feature] = {}
        refused: dict[str, str] = {}
        for feature in (*self.features.values(), *more):
            if reason := objection(feature):
                refused[feature.name] = reason
            else:
                features.setdefault(feature.name, feature)
        left_out = {name: reason for name, reason in refused.items() if name not in features}
        return replace(self, features=features, left_out=self.left_out | left_out)

    def alone(self, feature: Feature) -> Workload:
        """Return a workload that creates a pod with one feature."""
        own = replace(self, features={feature.name: feature})
        return own.complete(Sequence([], [Create("pod", feature.name)])).workload("a sequence")

    def setup(self) -> list[Op]:
        """A model has a resident pod too, which keeps a long-lived application alive."""
        resident = Create("resident", template_with(self.features.keys() & {"lasting", "service"}))
        return [CREATE_MAIN_NODE, resident] if self.virtual_time else [CREATE_MAIN_NODE]

    def widest_workload(self) -> Workload:
        """A target prepares only for what its workload does, so this one does all that a sequence may."""
        round: list[Op] = [Hold("any", stage) for stage in self.stages]
        round += [Update(MAIN_NODE, "Node"), *([DropWatch()] if self.drops_watch else [])]
        node = {CREATE_MAIN_NODE.template: self._manifest(CREATE_MAIN_NODE.template)}
        return replace(ONE_NODE, profiles=[SECOND_PROFILE], standby=self.standby, templates=node, round=round)

    def lasting(self, features: Iterable[str]) -> list[Op]:
        """Return the creation of the objects that some features need in the set-up."""
        found = (self.features[name] for name in dict.fromkeys(features))
        return [
            creation_of(x, f"{each.namespace}/")
            for each in found
            if each.role == LASTING
            for x in each.companions
        ]

    def knows(self, sequence: Sequence) -> bool:
        """Say whether a sequence from another hunt can be played."""
        try:
            stages = self.complete(sequence).workload().stages()
        except KeyError:
            return False
        return stages <= {*self.stages} and (self.drops_watch or DropWatch() not in sequence.round)

    def variants_in(self, sequence: Sequence) -> set[str]:
        pods = (op.template for op in sequence.round if isinstance(op, Create) and is_pod(op))
        return {name for each in pods for name in features_in(each) if self.features[name].role == "variant"}

    def companions(self) -> dict[str, Companion]:
        found = [PASSING_NODE, *(each for feature in self.features.values() for each in feature.companions)]
        return {each.template: each for each in found}

    def complete(self, sequence: Sequence) -> Sequence:
        """Return the sequence with the set-up and the manifests of the templates that it names."""
        pods = (op.template for op in sequence.round if isinstance(op, Create) and is_pod(op))
        needed = self.lasting(name for template in pods for name in features_in(template))
        sequence = replace(sequence, setup=sequence.setup + [x for x in needed if x not in sequence.setup])
        names = dict.fromkeys(getattr(op, "template", "") for op in (*sequence.setup, *sequence.round))
        return replace(sequence, templates={name: self._manifest(name) for name in names if name})

    def _manifest(self, template: str) -> Manifest:
        if template == CREATE_MAIN_NODE.template or template in NODE_CHANGES:
            return self.site.node(merged(LASTING_NODE, NODE_CHANGES.get(template, {})))
        if template == RESIZED:
            return traffic.pod("2")
        if template.startswith(OBJECT_PREFIX):
            companion = self.companions()[template.removeprefix(OBJECT_PREFIX).removesuffix(CHANGED_SUFFIX)]
            manifest = companion.changed if template.endswith(CHANGED_SUFFIX) else companion.manifest
            return self.site.node(manifest) if manifest["kind"] == "Node" else manifest
        pod = traffic.pod()
        for each in sorted(map(self.features.__getitem__, features_in(template)), key=lambda x: not x.role):
            first, *others = pod["spec"]["containers"]
            parts = {"spec": each.spec, "metadata": each.metadata, "status": each.status}
            pod = merged(pod, {name: part for name, part in parts.items() if part})
            others += each.spec.get("containers", [])
            pod["spec"] = pod["spec"] | {
                "containers": [_within_limits(merged(first, each.container)), *others]
            }
        return pod


def _within_limits(container: Manifest) -> Manifest:
    """A feature may ask for more than the sample's limit."""
    resources = container["resources"]
    return merged(container, {"resources": {"limits": raised(resources)}}) if raised(resources) else container


def creation_of(companion: Companion, namespace: str) -> Create:
    """`namespace` is empty, or ends with a slash."""
    name = (namespace if companion.namespaced else "") + (companion.name or fresh(companion.template))
    return Create(name, OBJECT_PREFIX + companion.template)

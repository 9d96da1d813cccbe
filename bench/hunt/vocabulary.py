"""What sequences on one target are made of. It is all that the generator knows about the target."""

from collections.abc import Callable
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import replace

from schedleak.workloads import traffic
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import API_STAGES, Create, DropWatch, Hold, Manifest, Op, Stage, Update, Workload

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
    features_of_definitions,
    fresh,
)
from .sequence import (
    CREATE_MAIN_NODE,
    MAIN_NODE,
    OBJECT_PREFIX,
    RESIZED,
    SECOND_PROFILE,
    Sequence,
    features_in,
    template_with,
)

ONE_NODE = Workload(
    name="hunt", templates={CREATE_MAIN_NODE.template: LASTING_NODE}, setup=[CREATE_MAIN_NODE]
)
CHANGED_SUFFIX = "-changed"  # of the template with which a companion is updated
FIRST_RELEASE_THAT_RESIZES = (1, 33)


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

    @classmethod
    def of(cls, target: TargetSpec) -> "Vocabulary":
        """Return all that a prepared target admits. Its oracle may still object to some features."""
        abilities = target.traits.abilities
        offered = [*FEATURES, *features_of_definitions(target.options.apply)]
        offered += APPLICATION_FEATURES if target.traits.applications else ()
        stages = [stage for stage in get_args(Stage) if stage in abilities and stage not in API_STAGES]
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
        )

    def narrowed(self, objection: Callable[[Feature], str]) -> "Vocabulary":
        """Return it without the features to which there is an objection."""
        features: dict[str, Feature] = {}
        refused: dict[str, str] = {}
        for feature in self.features.values():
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
        return replace(ONE_NODE, profiles=[SECOND_PROFILE], standby=self.standby, round=round)

    def companions(self) -> dict[str, Companion]:
        found = [PASSING_NODE, *(each for feature in self.features.values() for each in feature.companions)]
        return {each.template: each for each in found}

    def complete(self, sequence: Sequence) -> Sequence:
        """Return the sequence with the manifests of the templates that it names."""
        names = dict.fromkeys(getattr(op, "template", "") for op in (*sequence.setup, *sequence.round))
        return replace(sequence, templates={name: self._manifest(name) for name in names if name})

    def _manifest(self, template: str) -> Manifest:
        if template == CREATE_MAIN_NODE.template or template in NODE_CHANGES:
            return dict(_merged(LASTING_NODE, NODE_CHANGES.get(template, {})))
        if template == RESIZED:
            return traffic.pod("2")
        if template.startswith(OBJECT_PREFIX):
            companion = self.companions()[template.removeprefix(OBJECT_PREFIX).removesuffix(CHANGED_SUFFIX)]
            return dict(
                _merged(companion.manifest, companion.change if template.endswith(CHANGED_SUFFIX) else {})
            )
        pod = traffic.pod()
        for feature in map(self.features.__getitem__, features_in(template)):
            container = _merged(pod["spec"]["containers"][0], feature.container)
            pod = _merged(
                pod, {"spec": feature.spec} | ({"metadata": feature.metadata} if feature.metadata else {})
            )
            pod["spec"]["containers"] = [container]
        return pod


def creation_of(companion: Companion, namespace: str) -> Create:
    """`namespace` is empty, or ends with a slash."""
    name = (namespace if companion.namespaced else "") + (companion.name or fresh(companion.template))
    return Create(name, OBJECT_PREFIX + companion.template)


def _merged(base: Any, more: Any) -> Any:
    """Return a manifest with more in it. Lists are joined, and any other value is replaced."""
    if isinstance(base, dict) and isinstance(more, dict):
        return base | {key: _merged(base.get(key), value) for key, value in more.items()}
    return base + more if isinstance(base, list) else more

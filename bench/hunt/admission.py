"""Fits a vocabulary to a running target: it gains the kinds that are watched, and loses what is refused."""

from functools import cache

import msgspec
from msgspec.structs import replace

from schedleak.workloads import fresh
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Manifest

from ..targets.live import LiveTarget
from . import watched
from .features import Companion, Feature
from .vocabulary import Vocabulary, creation_of

VARIANTS = "other values of fields"  # stands for all those that are refused


def admitted(vocabulary: Vocabulary, target: LiveTarget) -> Vocabulary:
    """Raises InputError if the API server refuses the sample as it was given."""
    client = target.cluster.objects.client

    @cache
    def refusal(name: str, encoded: bytes) -> str:
        manifest = fresh.fill(msgspec.json.decode(encoded), fresh.number(0))
        return client.objection(fresh.sample(name), manifest)

    def serves(manifest: Manifest) -> bool:
        return target.serves(manifest["kind"], manifest.get("apiVersion") or "v1")

    def objection(feature: Feature) -> str:
        for each in feature.companions:
            if not serves(each.manifest):
                return f"the API server has no {each.manifest['kind']}; it may need --apply or a feature gate"
        own = [(creation_of(each, "").name, each.manifest) for each in feature.companions if feature.role]
        if feature.slot == "own":
            own.append(("pod", vocabulary.alone(feature).templates[feature.name]))
        return next(filter(None, (refusal(name, msgspec.json.encode(each)) for name, each in own)), "")

    def scoped(each: Companion) -> Companion:
        resource = client.resource(each.manifest["kind"], each.manifest.get("apiVersion", ""))
        return replace(each, namespaced=resource.namespaced)

    given, joining = target.examples()
    sampled = [each for each in vocabulary.features.values() if each.slot == "own"]
    for each in sampled:
        if each.role == "own" and (reason := objection(each)):
            raise InputError(f"--sample: {reason}")
    more = list(watched.features(target.watched(), given, joining))
    if sampled:  # it shows what the others only guess at
        kinds = {each.manifest["kind"] for feature in sampled for each in feature.companions}
        more = [replace(x, role="watched") for x in more if x.name.partition(".")[0] not in kinds]
    found = vocabulary.narrowed(objection, more)
    features = {
        name: replace(each, companions=list(map(scoped, each.companions))) if each.slot == "own" else each
        for name, each in found.features.items()
    }
    varied = {name for name in found.left_out if "." in name or "~" in name}
    left_out = {name: reason for name, reason in found.left_out.items() if name not in varied}
    left_out |= {f"{len(varied):,} {VARIANTS}": "the API server refuses them"} if varied else {}
    return replace(found, features=features, left_out=left_out)

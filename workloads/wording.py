"""What matters about an object to a scheduler, in a few words."""

from collections.abc import Iterator

from .ops import DEFAULT_PROFILE, ROUND, Manifest

_POD_FIELDS = {
    "schedulingGates": "with a scheduling gate",
    "nodeName": "already on a node",
    "nodeSelector": "with a node selector",
    "topologySpreadConstraints": "with topology spread",
    "resourceClaims": "with a device claim",
}
_AFFINITIES = {
    "nodeAffinity": "with node affinity",
    "podAffinity": "with affinity to pods",
    "podAntiAffinity": "with anti-affinity to pods",
}


def noun(kind: str) -> str:
    return kind.lower() if kind in ("Pod", "Node", "Namespace") else kind


def plural(kind: str) -> str:
    word = noun(kind)
    if word.endswith("y") and not word.endswith(("ay", "ey")):
        return f"{word[:-1]}ies"
    return word + ("es" if word.endswith("s") else "s")


def counted(count: int, kind: str) -> str:
    return f"{count:,} {noun(kind) if count == 1 else plural(kind)}"


def series(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def shared(objects: list[tuple[Manifest, dict[str, str]]]) -> str:
    """Return what some objects have in common, each given as its template and its own labels."""
    sizes = {_cpu(manifest) for manifest, _ in objects}
    priorities = sorted({_spec(manifest).get("priority") or 0 for manifest, _ in objects})
    profiles = {_spec(manifest).get("schedulerName") or DEFAULT_PROFILE for manifest, _ in objects}
    words = ["of various sizes" if len(sizes) > 1 else sizes.pop()]
    if priorities != [0]:
        words.append("priority " + " to ".join(map(str, sorted({priorities[0], priorities[-1]}))))
    if profiles != {DEFAULT_PROFILE}:
        words.append(f"in {len(profiles)} profiles" if len(profiles) > 1 else f"profile {profiles.pop()}")
    first, *others = (list(features(*each)) for each in objects)
    words += [feature for feature in first if all(feature in other for other in others)]
    return ", ".join(filter(None, words))


def features(manifest: Manifest, labels: dict[str, str]) -> Iterator[str]:
    """Yield what sets an object apart, other than its size, priority and profile."""
    spec, metadata = _spec(manifest), manifest.get("metadata") or {}
    labels = (metadata.get("labels") or {}) | labels
    if metadata.get("finalizers"):
        yield "with a finalizer"
    if manifest["kind"] == "Node":
        found = {
            "cordoned": spec.get("unschedulable"),
            "tainted": spec.get("taints"),
            "offering resources of new names": any(ROUND in name for name in _capacity(manifest)),
        }
        yield from filter(found.get, found)
    if manifest["kind"] != "Pod":
        return
    yield from (words for name, words in _POD_FIELDS.items() if spec.get(name))
    yield from (words for name, words in _AFFINITIES.items() if name in (spec.get("affinity") or {}))
    containers = spec.get("containers") or []
    if any(port.get("hostPort") for each in containers for port in each.get("ports") or []):
        yield "with a host port"
    if any(ROUND in name for name in _requests(manifest)):
        yield "asking for a resource of a new name"
    if "persistentVolumeClaim" in str(spec.get("volumes")):
        yield "with a volume claim"
    if "gang-size" in labels:
        yield f"in a gang of {labels['gang-size']}"
    if "applicationId" in labels:
        yield "in the round's application" if ROUND in labels["applicationId"] else "in a lasting application"
    if "queue" in labels:
        yield f"for the queue {labels['queue']}"


def _spec(manifest: Manifest) -> Manifest:
    return manifest.get("spec") or {} if manifest["kind"] in ("Pod", "Node") else {}


def _capacity(node: Manifest) -> Manifest:
    status = node.get("status") or {}
    return status.get("allocatable") or status.get("capacity") or {}


def _requests(pod: Manifest) -> Manifest:
    """Return the requests of the first container. A limit with no request is a request too."""
    resources = (_spec(pod).get("containers") or [{}])[0].get("resources") or {}
    return dict(resources.get("limits") or {}) | dict(resources.get("requests") or {})


def _cpu(manifest: Manifest) -> str:
    if containers := _spec(manifest).get("containers", [])[1:]:
        return f"{len(containers) + 1} containers"
    amounts = _capacity(manifest) if manifest["kind"] == "Node" else _requests(manifest)
    return f"{amounts['cpu']} CPU" if "cpu" in amounts else ""

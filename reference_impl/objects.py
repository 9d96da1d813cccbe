"""The API objects, cut down to what a scheduler reads. A change never mutates one: it makes a new one."""

from msgspec import Struct

Labels = dict[str, str]
Resources = dict[str, int]  # cpu in millicores; the rest in their own unit; a pod takes one of "pods"


class Requirement(Struct, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        try:
            difference = int(value or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if self.operator == "Gt" else difference < 0


class Selector(Struct, frozen=True):
    """Matches labels that meet every requirement, and so all labels if it has none."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels) -> bool:
        for each in self.requirements:  # noqa: SIM110 - hints call this for every parked pod
            if not each.holds(labels.get(each.key)):
                return False
        return True


NOTHING = Selector((Requirement("", "In"),))  # what an absent selector matches


class Taint(Struct, frozen=True):
    key: str
    value: str = ""
    effect: str = "NoSchedule"


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):  # Gt tolerates a taint whose number is greater than its own
            return Requirement(self.key, self.operator, (self.value,)).holds(taint.value)
        return self.operator == "Exists" or self.value == taint.value


CORDON = Taint("node.kubernetes.io/unschedulable")


class Node(Struct, frozen=True):
    name: str
    labels: Labels
    allocatable: Resources
    taints: tuple[Taint, ...] = ()  # those that forbid scheduling
    unschedulable: bool = False


class NodeTerm(Struct, frozen=True):
    labels: Selector
    fields: Selector

    def matches(self, node: Node) -> bool:
        if not (self.labels.requirements or self.fields.requirements):
            return False
        return self.labels.matches(node.labels) and self.fields.matches({"metadata.name": node.name})


class Placement(Struct, frozen=True, cache_hash=True):
    """What a pod asks of a node itself, whatever runs there."""

    selector: Selector = Selector()
    terms: tuple[NodeTerm, ...] | None = None  # any one must match
    tolerations: tuple[Toleration, ...] = ()

    def selects(self, node: Node) -> bool:
        if not self.selector.matches(node.labels):
            return False
        return self.terms is None or any(term.matches(node) for term in self.terms)

    def tolerates(self, taints: tuple[Taint, ...]) -> bool:
        return all(any(each.tolerates(taint) for each in self.tolerations) for taint in taints)

    def objection(self, node: Node) -> str | None:
        """Return the first plugin, in upstream's order, that rules the node out."""
        if node.unschedulable and not self.tolerates((CORDON,)):
            return "NodeUnschedulable"
        if node.taints and not self.tolerates(node.taints):
            return "TaintToleration"
        return None if self.selects(node) else "NodeAffinity"


class PodTerm(Struct, frozen=True, cache_hash=True):
    """A required affinity or anti-affinity to the pods that it selects."""

    selector: Selector
    topology: str
    namespaces: tuple[str, ...]
    namespace_selector: Selector = NOTHING

    def selects(self, pod: "Pod", namespaces: dict[str, Labels]) -> bool:
        if not self.selector.matches(pod.labels):
            return False
        return pod.namespace in self.namespaces or self.namespace_selector.matches(
            namespaces.get(pod.namespace, {})
        )


class Spread(Struct, frozen=True):
    """A topology spread constraint with DoNotSchedule."""

    selector: Selector
    topology: str
    max_skew: int
    min_domains: int = 1
    honour_affinity: bool = True
    honour_taints: bool = False


class Port(Struct, frozen=True):
    number: int
    protocol: str = "TCP"
    address: str = ""  # empty for every address

    def clashes(self, other: "Port") -> bool:
        if (self.number, self.protocol) != (other.number, other.protocol):
            return False
        return not self.address or not other.address or self.address == other.address


class PodSpec(Struct, frozen=True):
    """Shared by every pod made from one template, which is how like pods share work."""

    requests: Resources
    profile: str = "default-scheduler"
    priority: int = 0
    preempts: bool = True
    placement: Placement = Placement()
    ports: tuple[Port, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    gated: bool = False


class Pod(Struct, frozen=True):
    name: str  # NAMESPACE/NAME
    namespace: str
    spec: PodSpec
    labels: Labels
    uid: int = 0
    node: str = ""
    finalizers: bool = False
    terminating: bool = False
    nominated: str = ""
    unschedulable: bool = False  # the condition PodScheduled=False
    preempted: bool = False  # the condition DisruptionTarget
    started: int | None = None


class Namespace(Struct, frozen=True):
    name: str
    labels: Labels


class Budget(Struct, frozen=True):
    """A PodDisruptionBudget. With no controller, `allowed` stays as it was created."""

    name: str
    namespace: str
    selector: Selector
    allowed: int = 0


Object = Pod | Node | Namespace | Budget

"""The format in which a scheduler, an extender or a controller is described. See docs/targets.md."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from schedleak.workloads import documents
from schedleak.workloads.documents import Document, Trail
from schedleak.workloads.errors import InputError, unknown
from schedleak.workloads.ops import Manifest

BUILT_IN = ("volcano", "kai", "kueue")
SOURCES = ("go", "binary", "module", "kube")  # the fields of which a process has one
PROCESS_VARIABLES = ("KUBECONFIG", "FOLDER", "TLS_FOLDER", "STANDBY")  # and any that ends in _PORT
POD_VARIABLES = ("GROUP", "GROUP_SIZE", "NAMESPACE", "PRIORITY", "PRIORITY_CLASS", "POD_SPEC")

VARIABLE = re.compile(r"\$\(([A-Za-z_]\w*)\)")
Name = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9.-]{0,40}$")]
Port = Annotated[str, Meta(pattern=r"^(\$\(\w+_PORT\))?$")]


class _Part(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Process(_Part):
    go: str = ""  # the folder of a main package
    binary: str = ""
    module: str = ""  # MODULE@VERSION, with `package`
    package: str = ""
    kube: str = ""  # the release of a stock kube-scheduler
    args: list[str] = []
    env: dict[str, str] = {}
    files: dict[Name, Any] = {}  # written in its folder: text as it is, and anything else as JSON
    metrics: Port = ""
    metrics_tls: bool = False  # they need TLS and a token
    pprof: Port = ""
    ready: str = ""  # a metric that it exports once it has started


class Binder(_Part):
    """How the harness binds the pods of a scheduler that leaves that to another program."""

    kind: str  # of the object that decides
    pod: str = ""  # its field that names the pod. Without one, it is the group, and decides for all its pods
    node: str = ""  # its field that names the node
    condition: str = ""  # that must be True
    refusal: str = ""  # a condition that is False if the pods do not fit


class Pods(_Part):
    patch: Manifest = {}
    group: Manifest = {}  # made before the first pod of each group, and deleted after the last
    namespace: dict[Name, Manifest] = {}  # made in each namespace that has a group
    binder: Binder | None = None


class Description(_Part):
    format: int
    processes: Annotated[dict[Name, Process], Meta(min_length=1)]
    kubernetes: str = "1.34.3"  # of the API server
    crds: list[str] = []  # patterns of files
    crd_patch: Manifest = {}
    storage_versions_only: bool = False
    setup: list[Manifest] = []
    pods: Pods | None = None
    creates: list[str] = []  # kinds besides its custom resources
    period: Annotated[float, Meta(ge=0.01, le=3600)] = 1.0
    charged: dict[str, str] = {}  # by resource, the metric that has the amount
    lease: str = ""  # NAMESPACE/NAME, for which a standby replica waits
    notes: list[str] = field(default_factory=list)


def built_in(name: str, version: str) -> Description:
    return _decode(*_built_in(name, version), Path())


def read(path: Path) -> Description:
    """Paths in the result are absolute. Raises InputError."""
    document = documents.document(path)
    data = document.data
    if not isinstance(data, dict) or data.get("format") != 1:
        raise document.error(["format"], "not a description, which starts with 'format: 1'")
    if "base" in data:
        name, _, version = str(data["base"]).partition("@")
        if name not in BUILT_IN or not version:
            raise document.error(["base"], f"base must be NAME@VERSION, with one of {', '.join(BUILT_IN)}")
        data = merged(_built_in(name, version)[1], {key: data[key] for key in data if key != "base"})
    return _decode(document, data, path.resolve().parent)


def merged(base: Any, patch: Any) -> Any:
    """Lay a patch over a value, as a JSON merge patch does."""
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    whole = base | {key: merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in whole.items() if value is not None}


def filled(value: Any, variables: Mapping[str, Any]) -> Any:
    """Replace each `$(NAME)`. One that is a whole value keeps its type."""
    if isinstance(value, dict):
        return {key: filled(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [filled(item, variables) for item in value]
    if isinstance(value, str) and (whole := VARIABLE.fullmatch(value)):
        return variables[whole[1]]
    return as_text(value, variables) if isinstance(value, str) else value


def as_text(text: str, variables: Mapping[str, Any]) -> str:
    def word(found: re.Match[str]) -> str:
        value = variables[found[1]]
        return value if isinstance(value, str) else msgspec.json.encode(value).decode()

    return VARIABLE.sub(word, text)


def ports(processes: Mapping[str, Process]) -> set[str]:
    return {name for _, name in _variables(msgspec.to_builtins(processes), []) if name.endswith("_PORT")}


def _built_in(name: str, version: str) -> tuple[Document, Manifest]:
    document = documents.document(Path(__file__).with_name(f"{name}.yaml"))
    module = f"{document.data['processes'][name]['module']}@v{version.removeprefix('v')}"
    return document, merged(document.data, {"processes": {name: {"module": module}}})


def _decode(document: Document, data: Manifest, folder: Path) -> Description:
    for key in data:
        if key not in Description.__struct_fields__:
            raise document.error([key], str(unknown("field", key, [*Description.__struct_fields__, "base"])))
    for name, process in data["processes"].items() if isinstance(data.get("processes"), dict) else ():
        document.convert(process, Process, ["processes", name])  # for the line of any fault
    found = document.convert(data, Description)
    for name, process in found.processes.items():
        _check_process(document, name, process)
        process.go, process.binary = (each and str(folder / each) for each in (process.go, process.binary))
    for trail, name in _variables(data.get("pods"), ["pods"]):
        if name not in POD_VARIABLES:
            raise document.error(trail, str(unknown("variable", name, POD_VARIABLES)))
    for index, each in enumerate(found.setup):
        if not (each.get("kind") and isinstance(each.get("metadata"), dict) and each["metadata"].get("name")):
            raise document.error(["setup", index], "expected an object with a kind and a metadata.name")
    if pods := found.pods:
        if not all(each.get("kind") for each in (*filter(None, [pods.group]), *pods.namespace.values())):
            raise document.error(["pods"], "a group, and each object of a namespace, needs a kind")
        if pods.binder and not pods.binder.pod and pods.binder.kind != pods.group.get("kind"):
            raise document.error(["pods", "binder"], "a binder needs a pod, unless its kind is the group's")
    if not any(each.module for each in found.processes.values()):
        found.crds = [str(folder / each) for each in found.crds]
    if found.charged and not any(each.metrics for each in found.processes.values()):
        raise document.error(["charged"], "no process has metrics")
    return found


def _check_process(document: Document, name: str, process: Process) -> None:
    at = ["processes", name]
    if name in ("etcd", "kube-apiserver"):
        raise document.error(at, f"schedleak starts {name} itself")
    if sum(bool(getattr(process, each)) for each in SOURCES) != 1:
        raise document.error(at, f"{name} needs exactly one of {', '.join(SOURCES)}")
    if process.module and not (process.package and re.fullmatch(r"\w[^@\s]*@v\d\S*", process.module)):
        raise document.error([*at, "module"], "expected MODULE@vVERSION, and beside it a package")
    if (process.ready or process.metrics_tls) and not process.metrics:
        raise document.error(at, f"{name} needs metrics, with the port that serves them")
    for trail, variable in _variables(msgspec.to_builtins(process), at):
        if variable not in PROCESS_VARIABLES and not variable.endswith("_PORT"):
            raise document.error(trail, str(unknown("variable", variable, [*PROCESS_VARIABLES, "NAME_PORT"])))


def _variables(value: Any, trail: Trail) -> Iterator[tuple[Trail, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _variables(item, [*trail, key])
    elif isinstance(value, str):
        yield from ((trail, name) for name in VARIABLE.findall(value))


def measured(description: Description, name: str) -> str:
    """Return the process that a target's `process=` names, or else the first."""
    if name and name not in description.processes:
        raise InputError(str(unknown("process", name, description.processes)))
    return name or next(iter(description.processes))

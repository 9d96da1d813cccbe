"""All that an API server stores, and the way back to it after a run."""

from schedleak.workloads.ops import Manifest

from .client import MERGE, Client, name_of

Contents = dict[str, Manifest]  # by path

_NAMESPACES = "/api/v1/namespaces"
_CONTAINERS = (_NAMESPACES, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")  # to be emptied first


def contents(client: Client) -> Contents:
    return {
        resource.path(name_of(each["metadata"])): each
        for resource in client.stored_kinds()
        for each in client.list_of(resource)
    }


def restore(client: Client, before: Contents) -> None:
    """Undo every write since `before`, whoever made it. Nobody else may be writing."""
    for each in client.list_all("Namespace"):  # there is an Event for every pod, so those go in bulk
        events = f"{_NAMESPACES}/{each['metadata']['name']}/events?fieldSelector=involvedObject.kind=Pod"
        client.send("DELETE", events, None, "the Events of pods")
    now = contents(client)
    for path in sorted(now, key=lambda path: path.rpartition("/")[0] in _CONTAINERS):
        if path not in before:
            _remove(client, path)
    for path, old in before.items():
        if path not in now:
            anew = old["metadata"] | {"resourceVersion": None, "uid": None}
            client.send("POST", path.rpartition("/")[0], old | {"metadata": anew}, path)
        elif now[path] != old:
            current = {key: now[path]["metadata"][key] for key in ("resourceVersion", "uid")}
            client.send("PUT", path, old | {"metadata": old["metadata"] | current}, path)


def _remove(client: Client, path: str) -> None:
    left = client.send("DELETE", path, {"gracePeriodSeconds": 0}, path)
    if left and path.rpartition("/")[0] == _NAMESPACES:
        client.finalize_namespace(left)
    elif left and left["metadata"].get("finalizers"):
        client.send("PATCH", path, {"metadata": {"finalizers": None}}, path, MERGE)

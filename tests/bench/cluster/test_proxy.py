"""What the proxy does about the watches that a relist has ended."""

import json
import socket
from unittest.mock import Mock

import pytest

from schedleak.bench.cluster import tls
from schedleak.bench.cluster.control_plane import KUBECONFIG
from schedleak.bench.cluster.proxy import Answer, Proxy, _Handler


@pytest.fixture
def proxy(tmp_path):
    tls.issue(tmp_path)
    (tmp_path / KUBECONFIG).write_text(json.dumps({"clusters": [{"cluster": {}}]}))
    started = Proxy(Mock(), tmp_path)
    yield started
    started.stop()


def test_an_informer_that_opens_two_watches_does_not_stand_for_another(proxy):
    def opened(*plurals):
        for each in plurals:
            with socket.socket() as line:
                proxy.opened(line, each)

    opened("pods", "storageclasses")
    proxy.drop(["pods", "storageclasses"])
    proxy.relist(7)
    opened("storageclasses", "storageclasses")
    assert proxy.broken
    opened("pods")
    assert not proxy.broken


@pytest.mark.parametrize(
    ("asked", "forwarded"),
    [
        ("services?limit=500&resourceVersion=3", "services?limit=500"),
        ("services?limit=500&resourceVersion=9", "services?limit=500"),
        ("services?limit=500", "services?limit=500"),
        ("nodes?resourceVersion=9", "nodes?resourceVersion=9"),
    ],
)
def test_after_a_relist_no_list_of_its_kind_depends_on_the_servers_cache(proxy, asked, forwarded):
    proxy.drop(["services"])
    proxy.relist(7)
    proxy.forward = Mock(return_value=Answer(200, [], b""))
    _Handler._read(Mock(server=proxy), Mock(path=f"/api/v1/{asked}"))
    assert proxy.forward.call_args.args[0].path == f"/api/v1/{forwarded}"

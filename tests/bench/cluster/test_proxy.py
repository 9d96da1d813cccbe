"""The proxy's account of the watches that a relist has ended."""

import json
import socket
from contextlib import ExitStack
from unittest.mock import Mock

from schedleak.bench.cluster import tls
from schedleak.bench.cluster.control_plane import KUBECONFIG
from schedleak.bench.cluster.proxy import Proxy


def test_an_informer_that_opens_two_watches_does_not_stand_for_another(tmp_path):
    tls.issue(tmp_path)
    (tmp_path / KUBECONFIG).write_text(json.dumps({"clusters": [{"cluster": {}}]}))
    with ExitStack() as stack:
        proxy = Proxy(Mock(), tmp_path)
        stack.callback(proxy.stop)

        def opened(*plurals):
            for each in plurals:
                proxy.opened(stack.enter_context(socket.socket()), each)

        opened("pods", "storageclasses")
        proxy.drop(["pods", "storageclasses"])
        proxy.relist(7)
        opened("storageclasses", "storageclasses")
        assert proxy.broken
        opened("pods")
        assert not proxy.broken

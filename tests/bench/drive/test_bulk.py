"""A large cluster is set up and emptied in bulk."""

import pytest

from schedleak.bench.cluster import bulk
from schedleak.workloads.errors import InputError
from schedleak.workloads.load import Request, load
from support import play


def placed(real=True, **settings):
    (workload,) = load(Request(workload="steady-churn", settings=settings, real=real))
    specs = (workload.templates[op.template].get("spec", {}) for op in workload.setup)
    return workload, [spec["nodeName"] for spec in specs if "nodeName" in spec]


def test_only_the_residents_of_a_large_real_cluster_are_created_on_their_nodes():
    workload, nodes = placed(nodes=100, residents=1500)
    assert len(nodes) == 500 and {nodes.count(each) for each in nodes} == {5}
    assert not placed(nodes=100, residents=1000)[1]
    assert not placed(nodes=10, residents=1500)[1]  # they would not fit
    assert not placed(real=False, nodes=100, residents=1500)[1]

    core, driver = play(workload, rounds=0)
    assert core.charged()["pods"] == 1500
    driver.drain()
    assert not core.charged()


def test_every_write_is_done_when_the_block_ends():
    done = []
    with bulk.sending() as send:
        for number in range(500):
            send(lambda number=number: done.append(number))
    assert done[0] == 0 and sorted(done) == list(range(500))


@pytest.mark.parametrize("refused", [0, 10, 499])
def test_a_refused_write_is_not_lost(refused):
    def write(number):
        if number == refused:
            raise InputError("refused")

    with pytest.raises(InputError), bulk.sending() as send:
        for number in range(500):
            send(lambda number=number: write(number))

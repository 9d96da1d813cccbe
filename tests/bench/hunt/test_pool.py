"""What the workers find does not depend on how many there are."""

from schedleak.bench.hunt import pool
from schedleak.bench.hunt.campaign import vocabulary
from schedleak.bench.hunt.messages import Orders
from schedleak.bench.targets import spec


def leads(workers):
    target = spec.parse("reference-yunikorn,-remove-finished-task")
    found = []
    with pool.open_pool(Orders(target, vocabulary(target)), workers, seed=3, limit=50) as running:
        while not running.exhausted:
            found += [(news.batch, news.tried, news.lead) for news in running.poll(120) if news.lead]
        assert running.tried == 50
    return found


def test_one_worker_and_three_find_the_same(monkeypatch):
    monkeypatch.setattr(pool, "BATCH", 10)
    alone = leads(1)
    assert alone == leads(3)
    assert {batch for batch, _, _ in alone} == {0, 1}  # the later ones were told, and found nothing new

"""What the workers find does not depend on how many there are."""

from schedleak.bench.hunt import pool
from schedleak.bench.targets import spec


def candidates(workers):
    target = spec.parse("reference-yunikorn,-remove-finished-task")
    found = []
    with pool.open_pool(target, workers, seed=3, limit=50, timeout=120) as running:
        while not running.exhausted:
            found += [
                (progress.batch, progress.tried, progress.candidate)
                for progress in running.poll()
                if progress.candidate
            ]
        assert running.tried == 50
    return found


def test_one_worker_and_three_find_the_same(monkeypatch):
    monkeypatch.setattr(pool, "BATCH_SIZE", 10)
    alone = candidates(1)
    assert alone == candidates(3)
    assert {batch for batch, _, _ in alone} == {0, 1}  # the later ones were told, and found nothing new

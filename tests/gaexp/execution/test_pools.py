"""When worker processes replace the thread slot."""

from concurrent.futures import Future

import pytest

import gaexp
from gaexp.execution import pools
from gaexp.execution.trial import WorkerContext


class FakeProcessSlot:
    """A process slot that is ready immediately."""

    is_retired = False

    def __init__(self, worker):
        self.ready = Future()
        self.ready.set_result(None)


@pytest.mark.parametrize(
    ("size", "process_count", "retires"), [(1, 0, False), (2, 1, False), (3, 3, True)]
)
def test_local_pool_retires_thread_slot_only_with_three_or_more_workers(
    monkeypatch, size, process_count, retires
):
    monkeypatch.setattr(pools, "ProcessSlot", FakeProcessSlot)
    monkeypatch.setattr(pools, "WORKER_START_DELAY_SECONDS", -1)
    monkeypatch.setattr(pools, "THREAD_RETIREMENT_SECONDS", -1)
    pool, slots = (
        pools.LocalPool(WorkerContext(gaexp.Registry(), {}, {}), size, allows_thread=True),
        [],
    )
    for _ in range(3):
        slots += pool.create_slots(slots, requested_count=100)
    thread, *processes = slots
    assert (len(processes), thread.is_retired) == (process_count, retires)

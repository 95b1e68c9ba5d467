"""The number of workers follows how much they compute, and how much the machine has to spare."""

from types import SimpleNamespace

import pytest

from zinstall.system.load import Crew
from zinstall.system.pace import LOOK_SECONDS, Pace


class Machine:
    """Stands in for psutil and the clock."""

    def __init__(self):
        self.now = self.idle = self.iowait = self.used = 0.0

    def monotonic(self):
        return self.now

    def cpu_times(self):
        return SimpleNamespace(idle=self.idle, iowait=self.iowait)

    def Process(self, _pid):
        return SimpleNamespace(cpu_times=lambda: (self.used / 4, self.used / 4, 99 * self.now))

    def start(self, crew):
        self.pace = Pace(crew)
        self.pace.watch(1)
        self.pace.watch(2)
        return self.pace.workers(True)

    def counts(self, looks, used, idle=0, iowait=0, has_work=True, seconds=LOOK_SECONDS):
        """The loads are in cores."""
        found = []
        for _ in range(looks):
            self.now += seconds
            self.used += used * seconds
            self.idle += idle * seconds
            self.iowait += iowait * seconds
            found.append(self.pace.workers(has_work))
        return found


@pytest.fixture
def machine(monkeypatch):
    fake = Machine()
    monkeypatch.setattr("zinstall.system.pace.psutil", fake)
    monkeypatch.setattr("zinstall.system.pace.time", fake)
    return fake


@pytest.mark.parametrize("spare", ["idle", "iowait"])
def test_it_grows_while_workers_sleep_and_cores_are_idle_up_to_the_most(machine, spare):
    assert machine.start(Crew(2, 11)) == 2
    assert machine.counts(5, used=0.2, **{spare: 1.8}) == [4, 8, 11, 11, 11]


@pytest.mark.parametrize(
    "state",
    [
        pytest.param({"used": 2, "idle": 6}, id="the workers compute"),
        pytest.param({"used": 0.2, "idle": 0.1}, id="others need the cores"),
        pytest.param({"used": 0.2, "idle": 1.8, "has_work": False}, id="no work waits"),
        pytest.param({"used": 0, "idle": 2, "seconds": LOOK_SECONDS / 8}, id="too soon to tell"),
    ],
)
def test_it_does_not_grow_without_cause(machine, state):
    machine.start(Crew(2, 16))
    assert machine.counts(4, **state) == [2] * 4


@pytest.mark.parametrize("state", [{"used": 3, "idle": 5}, {"used": 1, "idle": 0}])
def test_it_shrinks_back_once_the_processors_are_the_limit(machine, state):
    machine.start(Crew(2, 5))
    assert machine.counts(2, used=0.2, idle=1.8) == [4, 5]
    assert machine.counts(5, **state) == [4, 3, 2, 2, 2]


def test_a_chosen_number_stays(machine):
    assert machine.start(Crew(3, 3)) == 3
    assert machine.counts(3, used=0.1, idle=7) + machine.counts(3, used=8) == [3] * 6

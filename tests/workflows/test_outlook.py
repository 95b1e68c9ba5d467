"""A conversion's events say how far the whole job is."""

import asyncio

from zinstall.engine.events import EventReader


def estimates(control):
    events = EventReader(control.state.events_path).new_events()
    return [e for e in events if e.progress and e.progress.job_percent is not None]


async def test_progress_carries_the_whole_jobs_percentage(control, monkeypatch):
    monkeypatch.setattr("zinstall.planner.forecast._SETTLING_SECONDS", 1e-9)
    monkeypatch.setattr("zinstall.planner.forecast._TELLING_COST", 1)
    assert (await control.convert()).outcome == "done"
    found = estimates(control)
    assert {"copy", "final-copy", "verify"} <= {event.node for event in found}
    percents = [event.progress.job_percent for event in found]
    assert (percents, percents[-1] < 100) == (sorted(percents), True)
    assert all(event.progress.job_seconds_left >= 0 for event in found)


async def test_the_estimate_goes_on_while_a_command_is_silent(computer, control, monkeypatch):
    monkeypatch.setattr("steps.convert.outlook.TICK_SECONDS", 0.01)
    monkeypatch.setattr("steps.convert.outlook._QUIET_SECONDS", 0.02)
    execute = computer._execute

    async def slow(command, *rest):
        await asyncio.sleep(0.3 if "update-grub" in command.argv else 0)
        return await execute(command, *rest)

    monkeypatch.setattr(computer, "_execute", slow)
    assert (await control.convert()).outcome == "done"
    assert sum(event.node == "boot" for event in estimates(control)) >= 2

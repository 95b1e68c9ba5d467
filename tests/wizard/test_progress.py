"""The bar on the page of a run."""

from tests.support.machines import MIB
from tests.wizard.test_log import watching
from zinstall.model.event import Event
from zinstall.model.progress import Progress

HALF = Progress(activity="Pass", done=5 * MIB, total=10 * MIB)
OF_THE_JOB = HALF.but(job_percent=20, job_seconds_left=300)


def events(*reports):
    return [Event(kind="progress", progress=progress) for progress in reports]


def filled(user):
    (bar,) = (line for line in user.screen.split("\n") if "[#" in line)
    cells = bar.partition("[")[2].partition("]")[0]
    return round(cells.count("#") / len(cells), 1)


async def test_without_an_estimate_the_bar_is_the_activitys():
    async with watching(*events(HALF)) as user:
        await user.sees("50%")
        assert filled(user) == 0.5


async def test_with_an_estimate_the_bar_is_the_whole_jobs():
    async with watching(*events(HALF, OF_THE_JOB)) as user:
        await user.sees("20%, about 5 min left", "5.0 MiB of 10.0 MiB")
        assert (filled(user), "50%" in user.screen) == (0.2, False)


async def test_the_jobs_bar_stays_through_a_report_without_an_estimate():
    async with watching(*events(OF_THE_JOB, Progress(activity="Looking for changes"))) as user:
        await user.sees("Looking for changes", "20%, about 5 min left")
        assert filled(user) == 0.2

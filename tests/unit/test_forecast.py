"""The estimate for a whole conversion, against jobs whose times are known."""

import random

import pytest

from tests.support.seeds import seeds
from zinstall.model.progress import Progress
from zinstall.model.sizes import GIB, MIB
from zinstall.planner.forecast import Forecast
from zinstall.planner.text.progress import job_text, progress_text

NODES = ("copy", "quiesce", "final-copy", "verify", "boot", "audit", "snapshot", "export")
SIZE, FILES = 40 * GIB, 200_000


class Job:
    """Reports once a second."""

    def __init__(self, compiles=False, kernels=1):
        self.forecast = Forecast(1.0, kernels, compiles, "content")
        self.now, self.reports, self._began = 0, [], {}

    def report(self, node, progress, tell=None):
        if tell:
            tell(progress, self.now)
        in_node = self.now - self._began.setdefault(node, self.now)
        ahead = NODES[NODES.index(node) :]
        self.reports.append(
            (self.now, self.forecast.of_the_job(progress, ahead, in_node, self.now))
        )
        self.now += 1

    def wait(self, node, seconds, tell=None):
        for _ in range(seconds):
            self.report(node, Progress(activity=node), tell)

    def copy(self, node, shares, size=SIZE, files=FILES):
        self.forecast.begin_activity(self.now)
        self.wait(node, 5, self.forecast.copied)
        for share in shares:
            counts = {"done": int(size * share), "files": int(files * share)}
            progress = Progress(activity=node, total=size, total_files=files, **counts)
            self.report(node, progress, self.forecast.copied)

    def compare(self, node, shares):
        self.forecast.begin_activity(self.now)
        for share in shares:
            progress = Progress(activity=node, done=int(SIZE * share), files=int(FILES * share))
            self.report(node, progress, self.forecast.compared)
        self.forecast.proven()

    def run(self, copying, comparing, changed=MIB, boot=32):
        self.copy("copy", copying)
        self.compare("copy", comparing)
        self.wait("quiesce", 1)
        self.copy("final-copy", evenly(3), changed, 10)
        self.compare("verify", [0, 0])
        for node, seconds in (("boot", boot), ("audit", 3), ("snapshot", 1), ("export", 1)):
            self.wait(node, seconds)
        return [(now, each) for now, each in self.reports if each.job_percent is not None]


def evenly(seconds):
    return [second / seconds for second in range(seconds + 1)]


@pytest.mark.parametrize("shares", [[], [0] * 30, [0, 0.01]], ids=["scan", "no data", "too soon"])
def test_there_is_no_estimate_before_a_rate_is_known(shares):
    (job := Job()).copy("copy", shares)
    assert {(each.job_percent, each.job_seconds_left) for _, each in job.reports} == {(None, None)}


@pytest.mark.parametrize("comparing", [140, 200, 280])
def test_a_steady_jobs_estimate_is_near_the_truth(comparing):
    estimates = (job := Job()).run(evenly(400), evenly(comparing))
    assert estimates[0][0] < 10
    for now, each in estimates:
        is_measured = now > 410
        error = abs(each.job_seconds_left - (job.now - now))
        assert error <= job.now * (0.02 if is_measured else 0.15)
        assert abs(each.job_percent - 100 * now / job.now) <= 10


@pytest.mark.parametrize("seed", seeds(5))
def test_the_percentage_never_falls_and_never_says_done(seed):
    rng = random.Random(seed)

    def by_fits():
        return [0, *sorted(rng.random() ** rng.choice([0.1, 8]) for _ in range(60)), 1]

    estimates = Job().run(by_fits(), by_fits(), rng.randrange(SIZE), boot=rng.randrange(1, 500))
    percents = [each.job_percent for _, each in estimates]
    assert percents == sorted(percents)
    assert 0 <= percents[0] < percents[-1] <= 99
    assert min(each.job_seconds_left for _, each in estimates) >= 0


def test_kernels_and_compiling_take_time():
    jobs = Job(), Job(kernels=3), Job(kernels=3, compiles=True)
    for job in jobs:
        job.wait("boot", 1)
    plain, kernels, compiling = (job.reports[0][1].job_seconds_left for job in jobs)
    assert 0 < plain < kernels < compiling


@pytest.mark.parametrize(("seconds", "words"), [(0, "10 s"), (44, "40 s"), (590, "10 min")])
def test_the_time_left_is_rounded(seconds, words):
    progress = Progress(activity="Copying", job_percent=7, job_seconds_left=seconds)
    assert job_text(progress) == f"7%, about {words} left"


def test_a_line_gives_one_time_left_and_the_jobs_comes_first():
    progress = Progress(activity="Copying", done=MIB, total=GIB, speed=MIB)
    assert progress_text(progress).endswith(" left")
    line = progress_text(progress.but(job_percent=7, job_seconds_left=40))
    assert (line.startswith("7%, about 40 s left. Copying"), line.count("left")) == (True, 1)

"""Which scenarios have passed on which code, so that a run can be stopped and continued."""

import hashlib
import json
import shutil
import subprocess
import zipfile
from dataclasses import asdict, dataclass

import pytest


@dataclass(frozen=True)
class Outcome:
    code: str
    commit: str
    passed: bool
    seconds: float


class Record:
    """A pytest plugin. Each scenario has a folder here, and its last outcome beside that."""

    def __init__(self, folder, zipapp, again=False):
        self.folder, self._again = folder, again
        self._product = zipfile.Path(zipapp, "build-id").read_bytes()
        describe = ["git", "describe", "--always", "--dirty", "--exclude=*"]
        found = subprocess.run(describe, capture_output=True, text=True, check=False)
        self._commit = found.stdout.strip() or "unknown"
        self._codes = {}
        self._reports = {}
        folder.mkdir(parents=True, exist_ok=True)

    def empty_folder(self, name):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir()
        return self.folder / name

    def _last(self, name):
        try:
            return Outcome(**json.loads((self.folder / f"{name}.json").read_text()))
        except (OSError, ValueError, TypeError):
            return None

    def _verdict(self, name):
        last = self._last(name)
        if not last:
            return "not run"
        if last.code != self._codes[name]:
            return "outdated"
        return "passed" if last.passed else "FAILED"

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        for item in items:
            code = self._product + item.path.read_bytes()
            self._codes[item.name] = hashlib.sha256(code).hexdigest()
        proven = [i for i in items if not self._again and self._verdict(i.name) == "passed"]
        config.hook.pytest_deselected(items=proven)
        items[:] = [item for item in items if item not in proven]

    def pytest_runtest_logreport(self, report):
        name = report.nodeid.rpartition("::")[2]
        reports = self._reports.setdefault(name, [])
        reports.append(report)
        if report.when != "teardown":
            return
        passed = all(phase.passed for phase in reports)
        phases = (phase for phase in reports if not isinstance(phase, pytest.SubtestReport))
        seconds = sum(phase.duration for phase in phases)
        outcome = Outcome(self._codes[name], self._commit, passed, seconds)
        (self.folder / f"{name}.json").write_text(json.dumps(asdict(outcome)))
        if passed:
            # Gigabytes that only a failure needs.
            for pattern in ("*.qcow2", "*.before", "qemu.json"):
                for path in (self.folder / name).glob(pattern):
                    path.unlink()

    def pytest_sessionfinish(self, session, exitstatus):
        if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self._codes:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter):
        write, width = terminalreporter.write_line, max(map(len, ["Scenario", *self._codes]))
        outcomes = {name: self._last(name) for name in self._codes}
        write(f"{'Scenario':{width}}  {'Result':8}  {'Commit':13}  Minutes")
        for name, last in outcomes.items():
            details = f"{last.commit:13}  {last.seconds / 60:7.1f}" if last else ""
            write(f"{name:{width}}  {self._verdict(name):8}  {details}".rstrip())
        passed = [last for name, last in outcomes.items() if self._verdict(name) == "passed"]
        minutes = sum(last.seconds for last in passed) / 60
        write(
            f"{len(passed)} of {len(outcomes)} have passed on this code, in {minutes:.1f} minutes."
        )
        for name in outcomes:
            if (
                self._verdict(name) == "FAILED"
                and (log := self.folder / name / "console.log").exists()
            ):
                write(f"See {log}, or start its last guest: make enter ARGS={name}")

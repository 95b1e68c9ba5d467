"""Each stored format is damaged at random, and given to everything that reads it."""

import json
import random

import pytest
from click.testing import CliRunner

from steps.backup.records import REPLICAS
from tests.support.seeds import seeds
from tests.unit.test_formats import FORMAT_1, KINDS
from zinstall.cli import cli
from zinstall.control.bench import results_path
from zinstall.control.documents import load_answers
from zinstall.control.recovery import RecoveryControl
from zinstall.engine.events import EventReader
from zinstall.engine.state import read_as
from zinstall.model.errors import BadInput, Unreadable, UserError
from zinstall.model.journal import Journal, RunStatus
from zinstall.model.paths import BACKUP_FOLDER, RECOVERY_FOLDER, STATE_FOLDER
from zinstall.planner import commands
from zinstall.planner.recovery.wording import opened_text, release_advice
from zinstall.planner.text import wording
from zinstall.planner.text.sheet import recovery_sheet

ROUNDS = len(seeds(25))
OUT_OF_RANGE = (
    -1,
    0,
    2**64,
    10**400,
    1e30,
    -1e30,
    float("nan"),
    "",
    "9" * 400,
    "nan",
    None,
    [],
    {},
)
PLACES = {
    "backup-journal.json": f"{BACKUP_FOLDER}/journal.json",
    "recovery.json": f"{RECOVERY_FOLDER}/journal.json",
    "disks.json": REPLICAS,
}


def members(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from members(value[key])


def cut_short(text, draw):
    return text[: draw.randrange(len(text.rstrip()))]


def dropped(text, draw):
    document = json.loads(text)
    holder, key = draw.choice(list(members(document)))
    del holder[key]
    return json.dumps(document)


def out_of_range(text, draw):
    document = json.loads(text)
    holder, key = draw.choice(list(members(document)))
    holder[key] = draw.choice(OUT_OF_RANGE)
    return json.dumps(document)


def newer(text, draw):
    return json.dumps(json.loads(text) | {"version": draw.randrange(2, 100), "novel": True})


def damaged_texts(text, damage):
    rounds = ROUNDS if damage in (dropped, out_of_range) else 3
    return (damage(text, random.Random(seed)) for seed in range(rounds))


@pytest.fixture
def run(computer, monkeypatch, tmp_path):
    """A command on the pretend computer. The result is what it printed, or its refusal."""
    monkeypatch.setattr("zinstall.control.runs.Host", lambda: computer.host)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    def run(*arguments):
        result = CliRunner().invoke(cli, list(map(str, arguments)))
        if result.exception and not isinstance(result.exception, (UserError, SystemExit)):
            raise result.exception
        return str(result.exception) if isinstance(result.exception, UserError) else result.output

    return run


def use_layout(layout, guids):
    wording.layout_lines(layout)
    recovery_sheet(layout, guids)
    for pool in layout.pools:
        commands.create_pool(layout, pool)


def outputs(name, path, run, computer):
    """Of the commands that read this file."""
    if name == "bench.json":
        return [run("bench", "--show"), run("bench", "--show", "--json")]
    if name == "machine.json":
        plan = ("plan", "--config", FORMAT_1 / "answers.toml")
        return [run("disks", "--machine", path), run(*plan, "--machine", path)]
    if name == "disks.json":
        return [run("backup"), run("backup", "--json")]
    if name == "recovery.json":
        try:
            journal = RecoveryControl(computer.host).state.recovery()
        except Unreadable as error:
            return [str(error)]
        return [opened_text(journal) + release_advice(journal)]
    which = ["--backup"] * (name == "backup-journal.json")
    return (
        [] if name == "private.json" else [run("status", *which), run("status", "--json", *which)]
    )


@pytest.mark.parametrize("damage", [cut_short, dropped, out_of_range, newer])
@pytest.mark.parametrize("name", KINDS)
def test_a_stored_file_is_of_use_or_is_called_what_it_is(computer, run, name, damage):
    kind, whole = KINDS[name], read_as(KINDS[name], FORMAT_1 / name)
    place = PLACES.get(name, f"{STATE_FOLDER}/{'journal.json' if kind is Journal else name}")
    path = results_path() if name == "bench.json" else computer.host.path(place)
    path.parent.mkdir(parents=True, exist_ok=True)
    is_newer = damage is newer and name != "private.json"
    for text in damaged_texts((FORMAT_1 / name).read_text(), damage):
        path.write_text(text)
        said = outputs(name, path, run, computer)
        try:
            record = read_as(kind, path)
        except Unreadable as error:
            for words in (str(error), *said):
                assert ("newer zinstall" if is_newer else "is damaged") in words
                assert str(path) in words
            continue
        assert damage not in (cut_short, newer)
        if kind is Journal:
            states = [
                RunStatus(journal=journal, running=False, services_stopped=False).state
                for journal in (whole, record)
            ]
            assert states[0] == states[1]
            use_layout(record.layout, record.pool_guids)
        for replica in record.disks if name == "disks.json" else ():
            use_layout(replica.layout, replica.pool_guids)


@pytest.mark.parametrize("damage", [cut_short, dropped, out_of_range, newer])
def test_a_damaged_line_costs_the_log_only_that_line(computer, run, damage):
    lines = (FORMAT_1 / "events.jsonl").read_text().splitlines()
    path = computer.host.path(f"{STATE_FOLDER}/events.jsonl")
    path.parent.mkdir(parents=True)
    for seed in range(ROUNDS):
        draw = random.Random(seed)
        number = draw.randrange(len(lines))
        changed = [*lines[:number], damage(lines[number], draw), *lines[number + 1 :]]
        path.write_text("\n".join(changed) + "\n")
        events, shown = list(EventReader(path).whole_log(False)), run("log", "--full")
        warned = [n for n, event in enumerate(events) if "is damaged here" in event.text]
        assert len(events) == len(lines)
        assert warned == [number] or (not warned and damage in (dropped, out_of_range))
        assert ("is damaged here" in shown) == bool(warned)


@pytest.mark.parametrize("name", ["answers.toml", "several-disks.toml"])
def test_damaged_answers_are_planned_or_refused_by_name(run, tmp_path, name):
    lines, path = (FORMAT_1 / name).read_text().splitlines(), tmp_path / name
    values = ("-1", "1e999", "nan", "9" * 99, "0x" + "f" * 90, '""', "[]", "{}", "1979-05-27")
    for seed in range(ROUNDS):
        draw, changed = random.Random(seed), list(lines)
        number = draw.choice([n for n, line in enumerate(lines) if " = " in line])
        changed[number] = draw.choice(["", f"{lines[number].split()[0]} = {draw.choice(values)}"])
        text = "\n".join(changed)
        path.write_text(cut_short(text, draw) if seed % 3 == 0 else text)
        said = run("plan", "--config", path, "--machine", FORMAT_1 / "machine.json")
        try:
            load_answers(str(path))
        except BadInput:
            assert said.startswith(str(path))

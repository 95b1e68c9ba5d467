"""The formats that zinstall stores: writing them whole, and reading old, damaged or newer ones."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from zinstall.model import flaws
from zinstall.model.alarms import Told
from zinstall.model.answers import Answers
from zinstall.model.backup import Description, Replicas
from zinstall.model.base import Frozen
from zinstall.model.errors import Failure
from zinstall.model.event import Event
from zinstall.model.journal import Journal, Private
from zinstall.model.machine import Machine
from zinstall.model.recovery import RecoveryJournal
from zinstall.model.speed import Measurements
from zinstall.model.switch import SetUp
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import shortened, size_text
from zinstall.system.jsonfile import MAX_JSON_BYTES, parse_json

Record = TypeVar("Record", bound=Frozen)
Document = dict[str, Any]


class Format(NamedTuple):
    noun: str
    flaws: Callable[[Any], Iterator[str]]
    remedy: str = ""
    """For a damaged file. Empty where that depends on where the file is."""
    migrations: tuple[Callable[[Document], Document], ...] = ()
    """From version 1 to 2, from 2 to 3, and so on."""

    @property
    def version(self) -> int:
        return len(self.migrations) + 1


FORMATS: dict[type[Frozen], Format] = {
    Answers: Format("answers file", lambda _: iter(())),
    Journal: Format("journal", flaws.journal_flaws),
    Private: Format("journal's private part", flaws.private_flaws),
    SystemRecord: Format(
        "system record", flaws.system_flaws, "Put it back from a snapshot or a backup."
    ),
    RecoveryJournal: Format(
        "recovery record",
        flaws.recovery_flaws,
        "Unmount and export by hand what `zinstall recover` opened, then run "
        "`zinstall recover release --forget`.",
    ),
    Replicas: Format(
        "list of backup disks",
        flaws.replicas_flaws,
        "Put it back from a snapshot or a backup. If you move it aside instead, the backups can "
        "still be opened, but each disk has to be erased before it takes another.",
    ),
    Measurements: Format(
        "list of benchmarks", flaws.measurements_flaws, "Move it aside, and measure again."
    ),
    Description: Format("description of the system", flaws.description_flaws),
    Told: Format("list of alarms", lambda _: iter(())),
    SetUp: Format("record of the boot set-up", lambda _: iter(())),
    Machine: Format("machine file", flaws.machine_flaws),
    Event: Format("log", flaws.event_flaws),
}


class NewerVersion(ValueError):
    pass


def encode(record: Frozen) -> bytes:
    """What would not open again is never returned, so that it cannot replace a whole file."""
    # The json module, unlike pydantic's own, carries file names that are not UTF-8.
    text = json.dumps(record.model_dump(), indent=1) + "\n"
    try:
        if len(text) > MAX_JSON_BYTES:
            raise ValueError(f"it is over the limit of {size_text(MAX_JSON_BYTES)}")
        decode(type(record), text)
    except ValueError as error:
        raise Failure(
            f"The {FORMATS[type(record)].noun} is not saved, since {error}. "
            "This is a bug in zinstall. Please report it."
        ) from None
    return text.encode()


def migrated(kind: type[Frozen], document: Document) -> Document:
    """In today's version, if it is in an earlier one."""
    for version, migrate in enumerate(FORMATS[kind].migrations, 1):
        if document.get("version") == version:
            try:
                document = migrate(document) | {"version": version + 1}
            except (LookupError, TypeError, AttributeError):
                raise ValueError(f"it does not hold what version {version} must") from None
    return document


def decode(kind: type[Record], text: str) -> Record:
    """Raises `ValueError`, with the cause as the end of a sentence about the file."""
    data = parse_json(text)
    if isinstance(data, dict) and "version" in kind.model_fields:
        if "version" not in data:
            raise ValueError("its version is missing")
        if type(data["version"]) is int and data["version"] > FORMATS[kind].version:
            raise NewerVersion("it was written by a newer zinstall")
        data = migrated(kind, data)
    try:
        record = kind.model_validate(data)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        key = shortened(".".join(map(str, first["loc"]))) or "content"
        verdicts = {"missing": "is missing", "extra_forbidden": "is unknown to this zinstall"}
        raise ValueError(f"its {key} {verdicts.get(first['type'], 'is not valid')}") from None
    if flaw := next(FORMATS[kind].flaws(record), None):
        raise ValueError(flaw)
    return record

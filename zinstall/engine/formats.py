"""The formats that zinstall stores, and telling a whole file from a damaged or a newer one."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from zinstall.model import flaws
from zinstall.model.backup import Replicas
from zinstall.model.base import Frozen
from zinstall.model.event import Event
from zinstall.model.journal import Journal, Private
from zinstall.model.machine import Machine
from zinstall.model.recovery import RecoveryJournal
from zinstall.model.speed import Measurements
from zinstall.model.text import shortened
from zinstall.system.jsonfile import parse_json

Record = TypeVar("Record", bound=Frozen)


class Format(NamedTuple):
    noun: str
    flaws: Callable[[Any], Iterator[str]]
    remedy: str = ""
    """For a damaged file. Empty where that depends on where the file is."""


FORMATS: dict[type[Frozen], Format] = {
    Journal: Format("journal", flaws.journal_flaws),
    Private: Format("journal's private part", flaws.private_flaws),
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
    Machine: Format("machine file", flaws.machine_flaws),
    Event: Format("log", flaws.event_flaws),
}


class NewerVersion(ValueError):
    pass


def decode(kind: type[Record], text: str) -> Record:
    """Raises `ValueError`, with the cause as the end of a sentence about the file."""
    data = parse_json(text)
    if isinstance(data, dict) and (field := kind.model_fields.get("version")):
        if "version" not in data:
            raise ValueError("its version is missing")
        if type(data["version"]) is int and data["version"] > field.default:
            raise NewerVersion("it was written by a newer zinstall")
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

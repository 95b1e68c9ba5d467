"""Judging a disk. Its own verdict turns late, so the early signs count too."""

import re
from collections.abc import Iterator

from zinstall.model.smart import WORN_PERCENT, Health
from zinstall.model.text import counted
from zinstall.probe.smart.readings import Attribute, Measure, Readings
from zinstall.probe.smart.wear import percent_worn

_SPARE_MARGIN = 10  # percentage points above the disk's own limit

# Bits of smartctl's exit status. The lower ones are about the command, not the disk.
_EXIT_DISK_FAILING = 8
_EXIT_ATTRIBUTE_FAILING = 16
_EXIT_ERRORS_LOGGED = 64
_EXIT_SELF_TEST_FAILED = 128

# Vendors reuse attribute numbers, so the name has to fit as well.
_COUNTING_ATTRIBUTES = {
    5: ("realloc|retired|bad", Measure.REALLOCATED),
    187: ("uncorr", Measure.UNCORRECTED_ERRORS),
    197: ("pending_sector", Measure.PENDING),
    198: ("uncorr", Measure.UNCORRECTABLE),
    199: ("crc", Measure.LINK_ERRORS),
}
_COUNT_NOTES = {
    Measure.PENDING: ("pending sector", " that could not be read"),
    Measure.UNCORRECTABLE: ("uncorrectable sector", ""),
    Measure.REALLOCATED: ("reallocated sector", ""),
    Measure.MEDIA_ERRORS: ("media error", ""),
    Measure.UNCORRECTED_ERRORS: ("uncorrected error", ""),
    Measure.GROWN_DEFECTS: ("grown defect", " (bad blocks found in use)"),
    Measure.FAILED_SELF_TESTS: ("failed self-test", ""),
    Measure.LOGGED_ERRORS: ("error", " in the disk's error log"),
    Measure.LINK_ERRORS: ("transfer error", " (CRC), usually from a bad cable"),
}
# In the order of their bits.
_CRITICAL_WARNINGS = (
    "spare blocks have run low",
    "the temperature is out of range",
    "reliability is degraded",
    "the disk has become read-only",
    "the power-loss protection has failed",
    "the persistent memory region is unreliable",
)


def judge_health(readings: Readings) -> tuple[Health, tuple[str, ...]]:
    """The verdict and its causes, gravest first."""
    failures = tuple(dict.fromkeys(_failures(readings)))
    warnings = tuple(dict.fromkeys(_warnings(readings)))
    if failures:
        return "failing", failures + warnings
    if warnings:
        return "warning", warnings
    # Clean counters in an excerpt say nothing about the part that was left out.
    return "ok" if readings.passed.value else "unknown", ()


def _failures(readings: Readings) -> Iterator[str]:
    status = readings.exit_status or 0
    if readings.passed.value is False or status & _EXIT_DISK_FAILING:
        cause = f": {readings.failure_cause.lower()}" if readings.failure_cause else ""
        yield f"the disk failed its own health check{cause}"
    for bit, meaning in enumerate(_CRITICAL_WARNINGS):
        if readings.critical_warning >> bit & 1:
            yield f"critical warning: {meaning}"
    if readings.critical_warning >> len(_CRITICAL_WARNINGS):
        yield "critical warning of an unknown kind"
    if (margin := _spare_margin(readings)) is not None and margin < 0:
        yield _spare_note(readings)
    failing = [row for row in readings.attributes if row.failing_now and row.predicts_failure]
    for row in failing:
        yield f"attribute {row.name} is failing now"
    if status & _EXIT_ATTRIBUTE_FAILING and not failing:
        yield "an attribute that predicts failure is failing now"


def _warnings(readings: Readings) -> Iterator[str]:
    measures = all_measures(readings)
    for measure, (noun, remark) in _COUNT_NOTES.items():
        if count := measures.get(measure):
            yield counted(count, noun) + remark
    if (worn := measures.get(Measure.PERCENT_WORN, 0)) >= WORN_PERCENT:
        yield f"wear is at {worn}% of the rated life"
    margin = _spare_margin(readings)
    if margin is not None and 0 <= margin <= _SPARE_MARGIN and readings.spare != 100:
        yield _spare_note(readings)
    for row in readings.attributes:
        if row.failing_now and not row.predicts_failure:
            yield f"attribute {row.name} is failing now, a sign of age or heat"
        # Other attributes fail for good after one hot afternoon.
        elif row.failed_before and row.predicts_failure:
            yield f"attribute {row.name} failed in the past"
    status = readings.exit_status or 0
    if status & _EXIT_SELF_TEST_FAILED and not measures.get(Measure.FAILED_SELF_TESTS):
        yield "the disk's log holds a failed self-test"
    if status & _EXIT_ERRORS_LOGGED and not measures.get(Measure.LOGGED_ERRORS):
        yield "the disk's error log holds errors"


def all_measures(readings: Readings) -> dict[Measure, int]:
    measures = dict(readings.measures)
    for attribute in readings.attributes:
        for measure, value in _measured_by(attribute):
            measures[measure] = max(value, measures.get(measure, 0))
    if (worn := percent_worn(readings)) is not None:
        measures[Measure.PERCENT_WORN] = worn
    return measures


def _measured_by(attribute: Attribute) -> Iterator[tuple[Measure, int]]:
    if attribute.id in _COUNTING_ATTRIBUTES and attribute.raw is not None:
        name, measure = _COUNTING_ATTRIBUTES[attribute.id]
        if re.search(name, attribute.name, re.IGNORECASE):
            yield measure, attribute.raw


def _spare_margin(readings: Readings) -> int | None:
    # A limit of 0 means that the disk sets none; virtual disks then report no spare either.
    if readings.spare is None or not readings.spare_threshold or readings.spare_threshold > 100:
        return None
    return readings.spare - readings.spare_threshold


def _spare_note(readings: Readings) -> str:
    return f"{readings.spare}% of the spare blocks are left (limit {readings.spare_threshold}%)"

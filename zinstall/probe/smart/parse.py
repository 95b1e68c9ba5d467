"""From whatever was saved or pasted to the report on one disk."""

from zinstall.model.errors import BadInput
from zinstall.model.smart import SmartReport
from zinstall.probe.smart.from_json import read_json
from zinstall.probe.smart.from_text import read_text
from zinstall.probe.smart.health import all_measures, judge_health
from zinstall.probe.smart.paste import split_json, tidy
from zinstall.probe.smart.readings import Measure, Readings
from zinstall.probe.smart.use import bytes_written, hours_of_use

_HOW = "Save the output of `smartctl -x DEVICE` or `smartctl -j -x DEVICE`."


def parse_smartctl(text: str) -> SmartReport:
    """Raises `BadInput` unless `text` is smartctl's output for one disk, or for none."""
    text = tidy(text)
    if not text.strip():
        raise BadInput(f"There is no smartctl output: the text is empty. {_HOW}")
    documents, rest = split_json(text)
    readings = Readings()
    for document in documents:
        read_json(document, readings)
    read_text(rest, readings)
    if not readings.from_smartctl:
        raise BadInput(f"This is not smartctl output. {_HOW}")
    readings.require_one_disk()
    return _report(readings)


def _report(readings: Readings) -> SmartReport:
    health, notes = judge_health(readings)
    measures = all_measures(readings)
    error = readings.errors[0] if readings.errors else "smartctl printed nothing about a disk."
    return SmartReport(
        model=readings.model.value,
        serial=readings.serial.value,
        protocol=readings.protocol,
        size=readings.size.value or readings.rough_size,
        logical_sector=readings.logical_sector.value,
        physical_sector=readings.physical_sector.value,
        rotation_rate=readings.rotation_rate.value,
        passed=readings.passed.value,
        exit_status=readings.exit_status,
        hours=hours_of_use(readings),
        bytes_written=bytes_written(readings),
        percent_worn=measures.get(Measure.PERCENT_WORN),
        reallocated=measures.get(Measure.REALLOCATED, measures.get(Measure.GROWN_DEFECTS)),
        media_errors=measures.get(Measure.MEDIA_ERRORS, measures.get(Measure.UNCORRECTED_ERRORS)),
        health=health,
        health_notes=notes,
        error=None if readings.has_data or notes else error,
    )

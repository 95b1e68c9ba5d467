"""Reading smartctl's text. Labels are sought anywhere: pastes add prefixes and lose line ends."""

import html
import re
from collections.abc import Iterator

from zinstall.model.smart import DiskProtocol
from zinstall.probe.smart.numbers import NUMBER, ROUNDED_SIZE, rounded_size, whole_number
from zinstall.probe.smart.readings import (
    DEVICE_LIST,
    NVME_DATA_UNIT,
    Attribute,
    Measure,
    Readings,
    SelfTest,
    byte_count,
    label,
    raw_count,
    rotation_rate,
)

_BANNER = r"smartctl (?:pre-)?\d\.\d|smartctl version \d"
_FRAME = rf"{_BANNER}|=== START OF [A-Z ]{{1,40}} SECTION|SMART support is:|Device Model:"
# Seagate's own log repeats some labels with other values.
_FARM_LOG = rf"Seagate Field Access Reliability Metrics log \(FARM\) \((?s:.*?)(?={_BANNER}|\Z)"
_NEXT_LABEL = (
    r"Serial Number|LU WWN Device Id|Add\. Product Id|Firmware Version|Product|Revision|Compliance"
    r"|User Capacity|Device type|Sector Sizes?|Logical block size|Rotation Rate"
)
_NAME = rf" ?(.{{0,100}}?)(?= ?(?:{_NEXT_LABEL}):|$)"
_PROTOCOL_SIGNS: dict[DiskProtocol, str] = {
    "NVMe": r"NVMe (?:Log|Version)|NVM Capacity:|LBA Sizes?\b|Available Spare:|Integrity Errors:",
    "ATA": r"Device Model:|Sector Sizes?:|S?ATA Version is:|ATTRIBUTE_NAME|ATA Error Count:",
    "SCSI": r"Logical block size:|SMART Health Status:|Transport protocol:|grown defect list:",
}
_MEASURES = (
    ("Media and Data Integrity Errors:", Measure.MEDIA_ERRORS),
    ("Percentage Used(?: endurance indicator)?:", Measure.PERCENT_WORN),
    ("Elements in grown defect list:", Measure.GROWN_DEFECTS),
    ("Pending defect count:", Measure.PENDING),
    ("(?:ATA|Device) Error Count:", Measure.LOGGED_ERRORS),
)
# -a spells out type and failure; -x abbreviates them.
_ATTRIBUTE = (
    r"(?P<id>\d{1,3})\s(?P<name>[a-z]\S{1,40})\s(?P<flags>0x[0-9a-f]{4}|[POSRCK-]{6}\+?)\s"
    r"(?P<value>\d{1,3}|---)\s(?:\d{1,3}|---)\s(?:\d{1,3}|---)\s"
    r"(?:(?:Pre-fail|Old_age)\s(?:Always|Offline)\s)?"
    r"(?P<failed>-|FAILING_NOW|In_the_past|NOW|Past)\s(?P<raw>\S+)"
)
# Page, offset, size, value and flags.
_STATISTIC = r"0x([0-9a-f]{2})\s0x([0-9a-f]{3})\s\d\s(\d{1,20})\s[N-][D-][C-]"
_SELF_TEST = (
    r"(?P<number>\d{1,2}) (?:Background |Foreground )?"
    r"(?P<kind>Short|Extended|Long|Conveyance|Selective|Offline|Default|Vendor \S{1,8})"
    r"(?: offline| captive)? (?:(?P<failed>Completed[:,] |Fatal or unknown|Failed in|Unknown error)"
    r"|(?P<passed>Completed)|Aborted|Interrupted)"
)
_ERROR = (
    r"(?:Smartctl open device: |/\S{1,200}: (?:Unable to detect device|Unknown USB bridge|requires "
    r"option)|Unknown USB bridge|Unable to detect device type|Read (?:Device Identity|NVMe Identify"
    r" \w+)\b.{0,12} failed|Standard Inquiry \(\d+ bytes\) failed|Short INQUIRY response|Device is "
    r"in [A-Z_ ()]{1,20} mode, exit|device is NOT READY|NO MEDIUM present|A mandatory SMART command"
    r" failed|SMART Disabled\. Use|ERROR: smartctl |UNRECOGNIZED OPTION: |INVALID ARGUMENT TO -).*"
)
_COMMAND = (
    r"smartctl((?: -[\w=,+-]+(?: [a-z0-9][\w,+/]*)?){0,12}) (/dev/[\w/:.-]*\w)(?= -|\s?\||$)(.*)"
)


def read_text(text: str, readings: Readings) -> None:
    """Read tidied text, which may be an excerpt or hold no smartctl output at all."""
    text = re.sub(_FARM_LOG, "", _without_markup(text))
    # Other programs print these labels too, so they prove nothing.
    _read_names(text, readings)
    _read_commands(text, readings)
    search = _Search(text)
    for read in (_read_capacity, _read_sectors, _read_health, _read_tables, _read_errors):
        read(search, readings)
    if search.found or re.search(_FRAME, text, re.IGNORECASE):
        readings.from_smartctl = True
        readings.protocol = readings.protocol or _protocol(text, readings)


class _Search:
    """Finds what only smartctl prints, and remembers whether there was any."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.found = False

    def matches(self, pattern: str) -> Iterator[re.Match[str]]:
        for match in _matches(pattern, self.text):
            self.found = True
            yield match

    def numbers(self, before: str, after: str = "") -> list[int]:
        pattern = rf"{before}\s?({NUMBER}){after}"
        return [whole_number(match[1]) for match in self.matches(pattern)]


def _matches(pattern: str, text: str) -> Iterator[re.Match[str]]:
    return re.finditer(rf"(?<!\w)(?:{pattern})", text, re.IGNORECASE | re.MULTILINE | re.ASCII)


def _without_markup(text: str) -> str:
    text = re.sub(r"<br ?/?>", "\n", text)
    text = re.sub(r"\*\*|`|\\(?=[_\[\]#-])|</?(?:pre|code|b)>|\[/?(?:code|CODE)\]", "", text)
    text = re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), text)
    # Some programs double every line end, and an empty line means nothing here.
    return "\n".join(" ".join(words) for line in text.split("\n") if (words := line.split()))


def _protocol(text: str, readings: Readings) -> DiskProtocol | None:
    for protocol, signs in _PROTOCOL_SIGNS.items():
        if any(_matches(signs, text)):
            return protocol
    return "ATA" if readings.attributes else None


def _read_names(text: str, readings: Readings) -> None:
    for match in _matches(f"(?:Device Model|Model Number):{_NAME}", text):
        if match[1] != "[No Information Found]":
            readings.model.see(label(match[1]))
    for match in _matches(rf"(?:Vendor:{_NAME}\s)?Product:{_NAME}", text):
        readings.model.see(label(f"{match[1] or ''} {match[2]}"))
    for match in _matches(f"Serial Number:{_NAME}", text):
        if match[1] != "[No Information Found]":
            readings.serial.see(label(match[1]))


def _read_commands(text: str, readings: Readings) -> None:
    """The prompts tell disks apart when the output has no names, as with `smartctl -H`."""
    for match in _matches(_COMMAND, text):
        readings.see_device(match[2][:80], match[1] + match[3])


def _read_capacity(search: _Search, readings: Readings) -> None:
    capacity = r"(?:User Capacity|Namespace \d+ Size(?:/Capacity)?):"
    no_unit = r"(?! ?[KMGTP]i?B)(?= bytes| \[|$)"
    for size in search.numbers(capacity, no_unit):
        readings.size.see(byte_count(size))
    for size in search.numbers("Total NVM Capacity:", no_unit):
        readings.rough_size = byte_count(size) or readings.rough_size
    for match in search.matches(rf"(?:{capacity}|Total NVM Capacity:) ?\[?({ROUNDED_SIZE})"):
        readings.rough_size = byte_count(rounded_size(match[1])) or readings.rough_size
    for match in search.matches(rf"(?<!Media )Rotation Rate: ?(?:({NUMBER}) ?rpm|Solid State)"):
        readings.rotation_rate.see(rotation_rate(whole_number(match[1] or "0")))


def _read_sectors(search: _Search, readings: Readings) -> None:
    logical = [
        *search.numbers("Sector Sizes?:", r"\sbytes\slogical"),
        *search.numbers("Logical block size:", r"\sbytes"),
        *search.numbers("Formatted LBA Size:"),
    ]
    physical = [
        *search.numbers("Sector Sizes?:", r"\sbytes\slogical ?/ ?physical"),
        *search.numbers(r"bytes\slogical,", r"\sbytes\sphysical"),
        *search.numbers("Physical block size:", r"\sbytes"),
    ]
    if any(search.matches("Supported LBA Sizes|Id Fmt Data Metadt")):
        # A plus marks the format in use. In the power state table, watts follow it.
        logical += search.numbers(r"\d{1,2} \+", r" \d{1,4} \d(?!\S)")
    for size in logical:
        readings.logical_sector.see(byte_count(size))
    for size in physical:
        readings.physical_sector.see(byte_count(size))


def _read_health(search: _Search, readings: Readings) -> None:
    for match in search.matches(r"self-assessment\stest\sresult:\s?(PASSED|FAILED|UNKNOWN)"):
        readings.passed.see({"PASSED": True, "FAILED": False}.get(match[1].upper()))
    for match in search.matches(r"SMART Health Status: ?(?:(OK)\b|([^\[\n]{3,200}))"):
        readings.passed.see(bool(match[1]))
        readings.failure_cause = label(match[2] or "")
    for before, measure in _MEASURES:
        for count in search.numbers(before):
            readings.measure(measure, count)
    for match in search.matches(r"Critical Warning: ?0x([0-9a-f]{1,2})"):
        readings.critical_warning |= int(match[1], 16)
    for hours in search.numbers("(?:Power On Hours:|Accumulated power on time, hours:minutes)"):
        readings.hours = hours
    for match in search.matches(r"number of hours powered up = (\d{1,12})"):
        readings.hours = int(match[1])
    for units in search.numbers("Data Units Written:"):
        readings.bytes_written = units * NVME_DATA_UNIT
    for spare in search.numbers("Available Spare:", " ?%"):
        readings.spare = spare
    for threshold in search.numbers("Available Spare Threshold:", " ?%"):
        readings.spare_threshold = threshold


def _read_tables(search: _Search, readings: Readings) -> None:
    readings.attributes += map(_attribute, search.matches(_ATTRIBUTE))
    readings.is_unlisted |= any(search.matches("Not in smartctl database"))
    for row in search.matches(_STATISTIC):
        readings.see_statistic(int(row[1], 16), int(row[2], 16), int(row[3]))
    error_rows = search.matches(r"(read|write|verify): (?:\d+ ){5}[\d.,]+ (\d{1,20})")
    if uncorrected := {row[1]: int(row[2]) for row in error_rows}:
        readings.measure(Measure.UNCORRECTED_ERRORS, sum(uncorrected.values()))
    for row in search.matches(r"write: (?:\d+ ){5}(\d{1,12})[.,](\d{3}) "):
        readings.bytes_written = int(row[1] + row[2]) * 10**6
    for log in _self_test_logs(search):
        readings.see_self_tests(log)


def _attribute(row: re.Match[str]) -> Attribute:
    flags, failed = row["flags"].lower(), row["failed"].lower()
    return Attribute(
        id=int(row["id"]),
        name=label(row["name"]) or row["id"],
        normalized=int(row["value"]) if row["value"].isdigit() else None,
        raw=raw_count(row["raw"]),
        predicts_failure=bool(int(flags, 16) & 1) if flags.startswith("0x") else "p" in flags,
        failing_now=failed.endswith("now"),
        failed_before=failed.endswith("past"),
    )


def _self_test_logs(search: _Search) -> list[list[SelfTest]]:
    logs: list[list[SelfTest]] = []
    previous = 0
    for row in search.matches(_SELF_TEST):
        number = int(row["number"])
        if not logs or number <= previous:
            logs.append([])
        previous = number
        extended = row["kind"].lower() in ("extended", "long")
        logs[-1].append(SelfTest(extended, passed=bool(row["passed"]), failed=bool(row["failed"])))
    return logs


def _read_errors(search: _Search, readings: Readings) -> None:
    for match in search.matches(_ERROR):
        if message := label(match[0], 200):
            readings.errors.append(message)
    if any(search.matches(r"/dev/\S{1,100} -d \S{1,40} # /dev/")):
        readings.errors.append(DEVICE_LIST)

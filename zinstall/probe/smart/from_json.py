"""Reading `smartctl -j`. A field of the wrong type counts as not reported."""

import re

from zinstall.model.smart import DiskProtocol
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

_PROTOCOLS: dict[str, DiskProtocol] = {"ata": "ATA", "nvme": "NVMe", "scsi": "SCSI"}
# Any one of these marks a document as smartctl's, even after a filter such as jq.
_TELLING_KEYS = frozenset(
    "json_format_version smartctl smart_status logical_block_size physical_block_size "
    "user_capacity ata_smart_attributes nvme_smart_health_information_log".split()
)


class _Node:
    """A place in a document. Looking up what is not there gives an empty node."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __getitem__(self, key: str) -> "_Node":
        return _Node(self._value.get(key) if isinstance(self._value, dict) else None)

    @property
    def rows(self) -> list["_Node"]:
        return [_Node(row) for row in self._value] if isinstance(self._value, list) else []

    @property
    def text(self) -> str:
        return self._value if isinstance(self._value, str) else ""

    @property
    def flag(self) -> bool | None:
        if isinstance(self._value, bool):
            return self._value
        return {"true": True, "false": False}.get(self.text.lower())

    @property
    def number(self) -> int | None:
        value = self._value
        # Other tools write numbers back as 512.0 or "512".
        if (isinstance(value, float) and value.is_integer()) or (
            isinstance(value, str) and re.fullmatch(r"[0-9]{1,39}", value)
        ):
            value = int(value)
        return value if type(value) is int and 0 <= value < 2**128 else None


def read_json(document: object, readings: Readings) -> None:
    if not isinstance(document, dict) or _TELLING_KEYS.isdisjoint(document):
        return
    readings.from_smartctl = True
    root = _Node(document)
    for read in (_read_run, _read_identity, _read_sizes, _read_ata, _read_nvme, _read_scsi):
        read(root, readings)
    _read_use(root, readings)
    readings.passed.see(root["smart_status"]["passed"].flag)
    # smartctl takes this from the attributes where there are any, and at their face value.
    if not root["ata_smart_attributes"]["table"].rows:
        readings.measure(Measure.PERCENT_WORN, root["endurance_used"]["current_percent"].number)


def _read_run(root: _Node, readings: Readings) -> None:
    status = root["smartctl"]["exit_status"].number
    if status is not None and status < 256:
        readings.exit_status = status | (readings.exit_status or 0)
    messages = root["smartctl"]["messages"].rows
    for message in sorted(messages, key=lambda message: message["severity"].text != "error"):
        if text := label(message["string"].text, 200):
            readings.errors.append(text)
    if root["devices"].rows:
        readings.errors.append(DEVICE_LIST)


def _read_use(root: _Node, readings: Readings) -> None:
    if (hours := root["power_on_time"]["hours"].number) is not None:
        readings.hours = hours
    if (
        units := root["nvme_smart_health_information_log"]["data_units_written"].number
    ) is not None:
        readings.bytes_written = units * NVME_DATA_UNIT
    gigabytes = root["scsi_error_counter_log"]["write"]["gigabytes_processed"].text
    if re.fullmatch(r"[0-9]{1,12}\.[0-9]+", gigabytes):
        readings.bytes_written = round(float(gigabytes) * 10**9)


def _read_identity(root: _Node, readings: Readings) -> None:
    device = root["device"]
    if path := label(device["name"].text):
        readings.see_device(path, device["type"].text)
    readings.protocol = _PROTOCOLS.get(device["protocol"].text.lower(), readings.protocol)
    readings.model.see(
        label(root["model_name"].text)
        or label(root["scsi_model_name"].text)
        or label(f"{root['scsi_vendor'].text} {root['scsi_product'].text}")
        or label(f"{root['vendor'].text} {root['product'].text}")
    )
    readings.serial.see(label(root["serial_number"].text))
    readings.rotation_rate.see(rotation_rate(root["rotation_rate"].number))


def _read_sizes(root: _Node, readings: Readings) -> None:
    namespace = next(iter(root["nvme_namespaces"].rows), _Node(None))
    readings.size.see(
        byte_count(root["user_capacity"]["bytes"].number or namespace["size"]["bytes"].number)
    )
    readings.rough_size = byte_count(root["nvme_total_capacity"].number) or readings.rough_size
    readings.logical_sector.see(
        byte_count(root["logical_block_size"].number or namespace["formatted_lba_size"].number)
    )
    readings.physical_sector.see(byte_count(root["physical_block_size"].number))


def _read_ata(root: _Node, readings: Readings) -> None:
    readings.is_unlisted |= root["in_smartctl_database"].flag is False
    for page in root["ata_device_statistics"]["pages"].rows:
        for row in page["table"].rows:
            readings.see_statistic(page["number"].number, row["offset"].number, row["value"].number)
    for row in root["ata_smart_attributes"]["table"].rows:
        if (attribute_id := row["id"].number) is None:
            continue
        # The number packs several fields on some disks; the string has them apart.
        raw = raw_count(row["raw"]["string"].text)
        readings.attributes.append(
            Attribute(
                id=attribute_id,
                name=label(row["name"].text) or str(attribute_id),
                normalized=row["value"].number,
                raw=row["raw"]["value"].number if raw is None else raw,
                predicts_failure=bool(row["flags"]["prefailure"].flag),
                failing_now=row["when_failed"].text == "now",
                failed_before=row["when_failed"].text == "past",
            )
        )
    for log in ("summary", "extended"):
        readings.measure(Measure.LOGGED_ERRORS, root["ata_smart_error_log"][log]["count"].number)
    for log in ("standard", "extended"):
        readings.see_self_tests(
            SelfTest(
                extended=row["type"]["value"].number in (0x02, 0x82),
                passed=row["status"]["passed"].flag is True,
                # A "fatal or unknown error" has no verdict, only its status code.
                failed=row["status"]["passed"].flag is False
                or row["status"]["value"].number in range(0x30, 0x90),
            )
            for row in root["ata_smart_self_test_log"][log]["table"].rows
        )


def _read_nvme(root: _Node, readings: Readings) -> None:
    log = root["nvme_smart_health_information_log"]
    readings.critical_warning |= (
        log["critical_warning"].number or root["smart_status"]["nvme"]["value"].number or 0
    )
    if (spare := log["available_spare"].number) is not None:
        readings.spare = spare
        readings.spare_threshold = log["available_spare_threshold"].number
    readings.measure(Measure.PERCENT_WORN, log["percentage_used"].number)
    readings.measure(Measure.MEDIA_ERRORS, log["media_errors"].number)
    readings.see_self_tests(
        SelfTest(
            extended=row["self_test_code"]["value"].number == 2,
            passed=row["self_test_result"]["value"].number == 0,
            failed=row["self_test_result"]["value"].number in (5, 6, 7),
        )
        for row in root["nvme_self_test_log"]["table"].rows
    )


def _read_scsi(root: _Node, readings: Readings) -> None:
    if cause := label(root["smart_status"]["scsi"]["ie_string"].text):
        readings.failure_cause = cause
    readings.measure(Measure.GROWN_DEFECTS, root["scsi_grown_defect_list"].number)
    readings.measure(Measure.PENDING, root["scsi_pending_defects"]["count"].number)
    readings.measure(Measure.PERCENT_WORN, root["scsi_percentage_used_endurance_indicator"].number)
    counts = [
        root["scsi_error_counter_log"][operation]["total_uncorrected_errors"].number
        for operation in ("read", "write", "verify")
    ]
    if known := [count for count in counts if count is not None]:
        readings.measure(Measure.UNCORRECTED_ERRORS, sum(known))
    readings.see_self_tests(
        SelfTest(
            extended=row["code"]["value"].number in (2, 6),
            passed=row["result"]["value"].number == 0,
            failed=row["result"]["value"].number in (3, 4, 5, 6, 7),
        )
        for row in (root[f"scsi_self_test_{index}"] for index in range(20))
    )

"""smartctl's JSON of many kinds of disk, and of none, with the facts that each holds."""

import csv
import json
from dataclasses import dataclass

from tests.support.samples import CAPTURES


@dataclass(frozen=True)
class Sample:
    text: str
    protocol: str | None
    logical_sector: int | None
    physical_sector: int | None
    rotation_rate: int | None
    passed: bool | None
    exit_status: int
    health: str


def _sample(protocol, sectors=(None, None), rotation=None, passed=True, status=0, **more):
    health = more.pop("health", "ok" if passed else "unknown")
    fields = {
        "json_format_version": [1, 0],
        "smartctl": {"version": [7, 4], "exit_status": status, **more.pop("smartctl", {})},
        "device": protocol and {"name": "/dev/sdq", "protocol": protocol, **more.pop("device", {})},
        "logical_block_size": sectors[0],
        "physical_block_size": sectors[1],
        "rotation_rate": rotation,
        "smart_status": None if passed is None else {"passed": passed},
        **more,
    }
    text = json.dumps({key: value for key, value in fields.items() if value is not None}, indent=2)
    return Sample(text, protocol, *sectors, rotation, passed, status, health)


def _refusal(status, message):
    said = {"messages": [{"string": message, "severity": "error"}]}
    return _sample(None, passed=None, status=status, smartctl=said)


def _nvme(sector, warning=0, media_errors=0, **more):
    log = {"critical_warning": warning, "percentage_used": 3, "media_errors": media_errors}
    return _sample("NVMe", (sector, None), nvme_smart_health_information_log=log, **more)


_HOURS = {"table": [{"id": 9, "name": "Power_On_Hours", "raw": {"value": 812, "string": "812"}}]}
_NO_REGISTERS = {"string": "Warning: This result is based on an Attribute check."}
_FORMATS = [{"formatted": True, "data_bytes": 512}, {"formatted": False, "data_bytes": 4096}]
_OWN = {
    "not root": _refusal(2, "Smartctl open device: /dev/sdq failed: Permission denied"),
    "a virtual disk": _refusal(1, "/dev/vdq: Unable to detect device type"),
    "a list of devices": _sample(None, passed=None, devices=[{"name": "/dev/sdq", "type": "sat"}]),
    "SATA 512e": _sample("ATA", (512, 4096), 5400),
    "SATA 512n": _sample("ATA", (512, 512), 7200),
    "SATA 4Kn": _sample("ATA", (4096, 4096), 7200),
    "SATA SSD behind USB": _sample("ATA", (512, 512), 0, device={"type": "sat"}),
    "SATA behind a controller": _sample(
        "ATA",
        (512, 4096),
        7200,
        status=4,
        device={"type": "sat+megaraid,3"},
        smartctl={"messages": [_NO_REGISTERS | {"severity": "warning"}]},
    ),
    "SATA with logged errors": _sample(
        "ATA",
        (512, 4096),
        5900,
        status=64,
        health="warning",
        ata_smart_error_log={"extended": {"count": 17}},
    ),
    "SATA, its verdict alone": _sample("ATA"),
    "SATA, its attributes alone": _sample("ATA", passed=None, ata_smart_attributes=_HOURS),
    "SAS 512e": _sample("SCSI", (512, 4096), 7200, scsi_grown_defect_list=0),
    "SAS without a physical size": _sample("SCSI", (512, None), 15000),
    "a RAID volume": _sample("SCSI", (512, 4096), passed=None, status=4),
    "NVMe 4K": _nvme(4096),
    "NVMe that could be 4K": _nvme(
        512, nvme_namespaces=[{"formatted_lba_size": 512, "lba_formats": _FORMATS}]
    ),
    "an NVMe controller": _nvme(None),
    "NVMe with media errors": _nvme(512, media_errors=6, health="warning"),
    "NVMe that fails": _nvme(None, warning=4, passed=False, status=8, health="failing"),
}
_UNHEALTHY_CAPTURES = {
    "nvme-failing-exit8.json": "failing",
    "nvme-media-errors-but-passed.json": "warning",
    "sata-hdd-512e-errorlog-exit64.json": "warning",
    "sata-hdd-512n-seagate.json": "warning",
}


def _captures():
    for table in CAPTURES.glob("smartctl/facts.tsv"):
        for name, protocol, *values in csv.reader(table.read_text().splitlines()[1:], "excel-tab"):
            facts = [json.loads(value or "null") for value in values]
            health = _UNHEALTHY_CAPTURES.get(name, "ok" if facts[3] else "unknown")
            yield name, Sample(table.with_name(name).read_text(), protocol or None, *facts, health)


_CAPTURED = dict(_captures())
assert {*_CAPTURED} == {path.name for path in CAPTURES.glob("smartctl/*.json")}
SAMPLES = _OWN | _CAPTURED

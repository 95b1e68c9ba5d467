import contextlib
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import FIXTURES
from tests.support.samples.smartctl import SAMPLES
from zinstall.model.errors import BadInput
from zinstall.model.smart import SmartReport
from zinstall.probe.smart import parse_smartctl

SMARTCTL = FIXTURES / "smartctl"
quick = settings(derandomize=True, deadline=None, max_examples=100, database=None)

SIZE = 1_000_204_886_016
TEXTS = {name: (SMARTCTL / f"{name}.txt").read_text() for name in ("ata", "nvme", "sas")}
SECTORS = "Sector Sizes:     512 bytes logical, 4096 bytes physical"
REPORTS = {
    "ata": SmartReport(
        model="EXAMPLE HD1000-A",
        serial="EX0001",
        protocol="ATA",
        size=SIZE,
        logical_sector=512,
        physical_sector=4096,
        rotation_rate=7200,
        passed=True,
        reallocated=8,
        health="warning",
        health_notes=(
            "1 pending sector that could not be read",
            "8 reallocated sectors",
            "1 failed self-test",
            "3 errors in the disk's error log",
        ),
    ),
    "nvme": SmartReport(
        model="EXAMPLE NV 1TB",
        serial="EX0002",
        protocol="NVMe",
        size=SIZE,
        logical_sector=4096,
        passed=True,
        hours=9100,
        bytes_written=42_000_000 * 512_000,
        percent_worn=93,
        media_errors=1024,
        health="warning",
        health_notes=(
            "1,024 media errors",
            "1 failed self-test",
            "wear is at 93% of the rated life",
        ),
    ),
    "sas": SmartReport(
        model="EXAMPLE SAS1000",
        serial="EX0003",
        protocol="SCSI",
        size=SIZE,
        logical_sector=512,
        physical_sector=4096,
        rotation_rate=10000,
        passed=True,
        bytes_written=9_876_500_000_000,
        reallocated=12,
        media_errors=3,
        health="warning",
        health_notes=(
            "3 uncorrected errors",
            "12 grown defects (bad blocks found in use)",
            "1 failed self-test",
        ),
    ),
}


def document(protocol, **fields):
    return {
        "json_format_version": [1, 0],
        "device": {"name": "/dev/sda", "protocol": protocol},
        "user_capacity": {"bytes": SIZE},
        "smart_status": {"passed": True},
        **fields,
    }


DOCUMENTS = {
    "ata": document(
        "ATA",
        model_name="EXAMPLE  HD1000-A",
        serial_number="EX0001",
        logical_block_size=512,
        physical_block_size=4096,
        rotation_rate=7200,
        ata_smart_attributes={
            "table": [
                {"id": 5, "name": "Reallocated_Sector_Ct", "raw": {"value": 65544, "string": "8"}},
                {"id": 197, "name": "Current_Pending_Sector", "raw": {"value": 1}},
            ]
        },
        ata_smart_error_log={"summary": {"count": 3}},
        ata_smart_self_test_log={
            "standard": {
                "table": [
                    {"type": {"value": 1}, "status": {"value": 121, "passed": False}},
                    {"type": {"value": 2}, "status": {"value": 0, "passed": True}},
                    {"type": {"value": 1}, "status": {"value": 121, "passed": False}},
                ]
            }
        },
    ),
    "nvme": document(
        "NVMe",
        model_name="EXAMPLE NV 1TB",
        serial_number="EX0002",
        nvme_namespaces=[{"formatted_lba_size": 4096}],
        nvme_smart_health_information_log={
            "critical_warning": 0,
            "available_spare": 100,
            "available_spare_threshold": 10,
            "percentage_used": 93,
            "media_errors": 1024,
            "data_units_written": 42_000_000,
        },
        power_on_time={"hours": 9100},
        nvme_self_test_log={"table": [{"self_test_result": {"value": 7}}]},
    ),
    "sas": document(
        "SCSI",
        scsi_vendor="EXAMPLE",
        scsi_product="SAS1000",
        serial_number="EX0003",
        logical_block_size=512,
        physical_block_size=4096,
        rotation_rate=10000,
        scsi_grown_defect_list=12,
        scsi_error_counter_log={
            "read": {"total_uncorrected_errors": 2},
            "write": {"gigabytes_processed": "9876.500"},
            "verify": {"total_uncorrected_errors": 1},
        },
        scsi_self_test_0={"code": {"value": 2}, "result": {"value": 7}},
    ),
}
JSONS = {name: json.dumps(fields, indent=2) for name, fields in DOCUMENTS.items()}

PASTES = {
    "plain": lambda text: text,
    "prompt": lambda text: f"root@host:~# smartctl -x /dev/sda\n{text}\nroot@host:~# ",
    "fence": lambda text: f"My disk:\n```console\n{text}\n```\nIs it fine?",
    "quoted": lambda text: re.sub(r"(?m)^", "> > ", text),
    "indented": lambda text: re.sub(r"(?m)^", "    ", text),
    "collapsed": lambda text: re.sub(" +", " ", text),
    "one-line": lambda text: " ".join(text.split()),
    "tabs": lambda text: re.sub("  +", "\t", text),
    "no-break": lambda text: text.replace(" ", "\xa0"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "coloured": lambda text: re.sub(r"(\d+)", "\x1b[1;31m\\1\x1b[0m", text),
    "twice": lambda text: f"{text}\n{text}",
}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("form", [TEXTS, JSONS], ids=["text", "json"])
@pytest.mark.parametrize("disk", REPORTS)
def test_every_form_gives_the_same_report(disk, form, paste):
    assert parse_smartctl(PASTES[paste](form[disk])) == REPORTS[disk]


@pytest.mark.parametrize(
    "mark", [",", ".", " ", "\xa0", "\u202f", "'", "\u2019", "", "?", "\xc2\xa0", "&nbsp;"]
)
@pytest.mark.parametrize("disk", REPORTS)
def test_digit_grouping(disk, mark):
    text = re.sub(r"(?<=\d),(?=\d{3})", mark, TEXTS[disk]).replace(".00 TB", ",00 TB")
    text = text.replace("4096", f"4{mark}096").replace("7200", f"7{mark}200")
    assert parse_smartctl(text) == REPORTS[disk]


@pytest.mark.parametrize(
    ("line", "size"),
    [
        ("User Capacity: 10,00,20,48,86,016 bytes [1.00 TB]", SIZE),
        ("User Capacity: 1,00 TB", 10**12),
        ("User Capacity: 500 GB", 500 * 10**9),
        ("Total NVM Capacity: 1.000.204.886.016 [1,00 TB]", SIZE),
    ],
)
def test_capacity(line, size):
    assert parse_smartctl(line).size == size


@pytest.mark.parametrize(
    ("excerpt", "logical", "physical"),
    [
        (SECTORS, 512, 4096),
        (f"{SECTORS} (offset 512 bytes)", 512, 4096),
        ("**Sector Sizes:** 512 bytes logical,\n4096 bytes physical", 512, 4096),
        ("Sector Size: 4096 bytes logical/physical", 4096, 4096),
        ("Sector Sizes: 512 bytes logical, 40", 512, None),
        ("Logical block size: 520 bytes", 520, None),
        ("Namespace 1 Formatted LBA Size: 512", 512, None),
        ("Id Fmt Data Metadt Rel_Perf\n0 - 512 0 2\n1 + 4096 0 1", 4096, None),
    ],
)
def test_excerpts(excerpt, logical, physical):
    report = parse_smartctl(excerpt)
    assert (report.logical_sector, report.physical_sector) == (logical, physical)
    assert (report.health, report.error) == ("unknown", None)


@pytest.mark.parametrize(
    ("lines", "health", "note"),
    [
        ("5 Reallocated_Sector_Ct PO--CK 002 002 010 NOW 4000", "failing", "is failing now"),
        ("3 Spin_Up_Time 0x0027 1 1 21 Pre-fail Always FAILING_NOW 9", "failing", "Spin_Up_Time"),
        ("190 Airflow_Temperature_Cel -O---K 040 040 045 NOW 60", "warning", "age or heat"),
        ("3 Spin_Up_Time POS--K 100 001 021 Past 900", "warning", "in the past"),
        ("198 Offline_Uncorrectable ----C- 100 100 000 - 2", "warning", "2 uncorrectable"),
        ("177 Wear_Leveling_Count PO--C- 004 004 000 - 2900", "warning", "96%"),
        ("Device Error Count: 9 (device log contains only", "warning", "9 errors"),
        ("Critical Warning: 0x08", "failing", "read-only"),
        ("Available Spare: 4%\nAvailable Spare Threshold: 10%", "failing", "4% of the spare"),
        ("Available Spare: 15%\nAvailable Spare Threshold: 10%", "warning", "15% of the spare"),
        ("SMART Health Status: HARDWARE IMPENDING FAILURE [asc=5d]", "failing", "impending"),
        ("SMART overall-health self-assessment test result: FAILED!", "failing", "own health"),
    ],
)
def test_signs_of_trouble(lines, health, note):
    report = parse_smartctl(lines)
    assert report.health == health
    assert note in report.health_notes[0]


@pytest.mark.parametrize(
    "lines",
    [
        "198 Host_Reads_GiB 0x0032 100 100 000 Old_age Always - 5000",
        "233 Media_Wearout_Indicator 0x0032 000 000 000 Old_age Always - 12",
        "Available Spare: 0%\nAvailable Spare Threshold: 0%",
        "Available Spare: 100%\nAvailable Spare Threshold: 99%",
    ],
)
def test_false_alarms(lines):
    passed = "SMART overall-health self-assessment test result: PASSED"
    assert parse_smartctl(f"{passed}\n{lines}").health == "ok"


@pytest.mark.parametrize(
    ("status", "health"),
    [(0, "ok"), (4, "ok"), (8, "failing"), (16, "failing"), (64, "warning"), (128, "warning")],
)
def test_exit_status_is_a_bit_mask(status, health):
    report = parse_smartctl(json.dumps(document("ATA", smartctl={"exit_status": status})))
    assert (report.exit_status, report.health, report.size) == (status, health, SIZE)


@pytest.mark.parametrize("banner", ["", "smartctl 7.3 2022-02-28 r5338 (local build)\n\n"])
@pytest.mark.parametrize(
    "message",
    [
        "Smartctl open device: /dev/sda failed: Permission denied",
        "/dev/sdb: Unknown USB bridge [0x1234:0x5678 (0x100)]",
        "/dev/vda: Unable to detect device type",
        "Read Device Identity failed: scsi error unsupported field in scsi command",
        "Read NVMe Identify Controller failed: Invalid argument",
        "Device is in STANDBY mode, exit(2)",
    ],
)
def test_error_messages(banner, message):
    text = f"{banner}{message}\nPlease specify device type with the -d option.\n"
    assert parse_smartctl(text) == SmartReport(error=message)


def test_a_retry_outweighs_the_error_before_it():
    text = (
        "# smartctl -a /dev/sdb\n/dev/sdb: Unknown USB bridge [0x1234:0x5678 (0x100)]\n"
        f"# smartctl -d sat -a /dev/sdb1\n{TEXTS['ata']}"
    )
    assert parse_smartctl(text) == REPORTS["ata"]


def test_a_device_list_has_no_data():
    assert "list of devices" in parse_smartctl("/dev/sda -d scsi # /dev/sda, SCSI device").error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "empty"),
        ("hello", "not smartctl output"),
        ('{"blockdevices": []}', "not smartctl output"),
        ("Model Number: X\nSerial Number: 1\nLogical Sector size: 512 bytes", "not smartctl"),
        ("$ smartctl -a /dev/sda\nbash: smartctl: command not found", "not smartctl output"),
        (JSONS["ata"][:60], "cut off"),
        (JSONS["ata"][60:], "incomplete"),
        (JSONS["ata"].replace("512,", "512,,"), "damaged or incomplete at line"),
        ('{"smartctl":' + "[" * 100_000, "nested too deeply"),
        ("json = {};\njson.logical_block_size = 512;", "--json=g"),
        (TEXTS["ata"] + TEXTS["nvme"], "more than one disk"),
        (TEXTS["ata"] + TEXTS["ata"].replace("EX0001", "EX0009"), "EX0001, EX0009"),
        (JSONS["ata"] + JSONS["sas"], "more than one disk"),
        (json.dumps(list(DOCUMENTS.values())), "more than one disk"),
        (f"{JSONS['ata']}\n{TEXTS['sas']}", "more than one disk"),
        (f"{SECTORS}\nSector Size: 512 bytes logical/physical", "more than one disk"),
        (f"# smartctl -i /dev/sda\n{SECTORS}\n# smartctl -i /dev/sdb\n{SECTORS}", "/dev/sdb"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        parse_smartctl(text)


@pytest.mark.parametrize("value", ["true", "-512", "0", "1e400", "NaN", "[]", '"x"', "9" * 5000])
def test_an_absurd_size_is_not_reported(value):
    assert parse_smartctl(f'{{"logical_block_size": {value}}}').logical_sector is None


def test_names_cannot_act_on_a_terminal():
    report = parse_smartctl(json.dumps(document("ATA", model_name="a\x1b[2J\ud800")))
    assert report.model.isprintable()


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("disk", JSONS)
def test_no_field_of_the_wrong_type_crashes(disk):
    fields = json.loads(JSONS[disk])
    for node, key in list(places(fields)):
        original = node[key]
        for node[key] in (None, True, -1, 1.5, 10**39, "\ud800", [[]], {"value": {}}):
            parse_smartctl(json.dumps(fields)).model_dump_json()
        node[key] = original


@quick
@given(
    st.sampled_from([*TEXTS.values(), *JSONS.values()]),
    st.integers(0, 1600),
    st.integers(0, 200),
    st.text(max_size=20),
)
def test_damage_gives_a_report_or_a_message(text, start, length, filler):
    with contextlib.suppress(BadInput):
        parse_smartctl(text[:start] + filler + text[start + length :]).model_dump_json()


@quick
@given(st.integers(1, 2**63), st.sampled_from(",. '\u2019\xa0\u202f"))
def test_any_capacity_in_any_grouping(size, mark):
    grouped = f"{size:,}".replace(",", mark)
    assert parse_smartctl(f"User Capacity: {grouped} bytes [1,00 TB]").size == size


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_samples(sample):
    report = parse_smartctl(sample.text)
    facts = {field: value for field, value in vars(sample).items() if field != "text"}
    assert {field: getattr(report, field) for field in facts} == facts
    assert (report.error is None) == bool(sample.protocol)

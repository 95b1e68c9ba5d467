"""The makers' own counters of wear and use, which both of smartctl's forms must give alike."""

import json

import pytest

from zinstall.probe.smart import parse_smartctl

NAMES = {
    9: "Power_On_Hours",
    169: "Remaining_Lifetime_Perc",
    177: "Wear_Leveling_Count",
    197: "Current_Pending_ECC_Cnt",
    202: "Percent_Lifetime_Remain",
    231: "SSD_Life_Left",
    233: "Media_Wearout_Indicator",
    241: "Lifetime_Writes_GiB",
    244: "Average_Erase_Count",
    246: "Total_LBAs_Written",
}


def report_on(rows, names=NAMES, is_listed=True, statistics=(), sector=512, **json_only):
    """`rows` has each attribute's value and raw number. The disk holds 100 GiB."""
    lines = [
        f"User Capacity: {100 * 2**30:,} bytes [107 GB]",
        f"Sector Size: {sector} bytes logical/physical",
        f"Device is: {'In' if is_listed else 'Not in'} smartctl database 7.3/5319",
        "SMART overall-health self-assessment test result: PASSED",
        *(f"{n} {names[n]} -O--CK {value:03} 100 000 - {raw}" for n, (value, raw) in rows.items()),
        *(f"0x{page:02x}  0x{at:03x}  4  {value}  ---  Words" for page, at, value in statistics),
    ]
    table = [
        {"id": n, "name": names[n], "value": value, "raw": {"string": str(raw)}}
        for n, (value, raw) in rows.items()
    ]
    pages = [{"number": p, "table": [{"offset": at, "value": v}]} for p, at, v in statistics]
    document = {
        "device": {"protocol": "ATA"},
        "user_capacity": {"bytes": 100 * 2**30},
        "logical_block_size": sector,
        "physical_block_size": sector,
        "in_smartctl_database": is_listed,
        "smart_status": {"passed": True},
        "ata_smart_attributes": {"table": table},
        "ata_device_statistics": {"pages": pages},
    }
    report = parse_smartctl("\n".join(lines))
    assert parse_smartctl(json.dumps(document | json_only)) == report
    return report


@pytest.mark.parametrize(
    ("rows", "worn"),
    [
        ({231: (88, 88)}, 12),
        ({231: (88, 0)}, 12),
        ({231: (100, 0)}, 0),
        ({231: (8, 1)}, 92),
        ({231: (88, 2**32)}, 12),
        # The two numbers contradict each other, and the erases side with one, or with neither.
        ({231: (4, 96), 244: (100, 40)}, 4),
        ({231: (96, 4), 244: (100, 40)}, 4),
        ({231: (4, 96), 244: (100, 1400)}, 96),
        ({231: (100, 5), 244: (100, 950)}, 95),
        ({169: (100, 0), 244: (100, 1100)}, 100),
        ({231: (0, 100), 244: (100, 0)}, 0),
        ({231: (40, 60), 244: (100, 500)}, None),
        ({231: (4, 96)}, None),
        ({231: (100, 30), 177: (100, 0)}, None),
        # At 0 it has run down, or was never kept.
        ({231: (0, 0), 241: (100, 70_000)}, 100),
        ({169: (0, 0), 244: (100, 900)}, 100),
        ({231: (0, 0), 241: (100, 500)}, None),
        ({231: (0, 0), 241: (100, 70_000), 177: (80, 600)}, 20),
        ({233: (0, 0), 241: (100, 70_000)}, None),
        ({202: (0, 104)}, 100),
        ({202: (93, 7)}, 7),
        ({177: (1, 3100)}, 99),
        ({233: (200, 5)}, None),
    ],
    ids=str,
)
def test_wear(rows, worn):
    report = report_on(rows)
    assert (report.percent_worn, report.health) == (worn, "warning" if (worn or 0) >= 90 else "ok")


def test_smartctls_own_reading_of_an_attribute_is_not_trusted():
    rows = {231: (4, 96), 244: (100, 40)}
    assert report_on(rows, endurance_used={"current_percent": 96}).percent_worn == 4


def test_an_unlisted_disk_is_read_only_by_the_standard():
    rows = {233: (1, 900), 246: (100, 5000)}
    report = report_on(rows, is_listed=False)
    assert (report.percent_worn, report.bytes_written, report.health) == (None, None, "ok")
    statistics = [(1, 0x10, 77), (1, 0x18, 8), (7, 0x08, 6)]
    report = report_on(rows, is_listed=False, statistics=statistics)
    assert (report.hours, report.bytes_written, report.percent_worn) == (77, 4096, 6)


def test_large_sectors_leave_the_unit_of_writes_in_doubt():
    assert report_on({246: (100, 8)}, sector=4096).bytes_written is None
    assert report_on({}, statistics=[(1, 0x18, 8)], sector=4096).bytes_written == 32768


def test_a_pending_correction_is_no_pending_sector():
    assert report_on({197: (100, 1)}).health == "ok"


@pytest.mark.parametrize(
    ("name", "raw", "hours"),
    [
        ("Power_On_Hours", "310 (12 7 0)", 310),
        ("Power_On_Hours_and_Msec", "310h+05m+01.200s", 310),
        ("Power_On_Half_Minutes", "310h+05m", 310),
        ("Power_On_Hours", 2**40 + 310, None),
        ("Proprietary_9", 310, None),
    ],
)
def test_hours_of_an_ata_disk(name, raw, hours):
    assert report_on({9: (99, raw)}, names={9: name}).hours == hours


@pytest.mark.parametrize(
    "line",
    [
        "    Accumulated power on time, hours:minutes 7031:09 [421869 minutes]",
        "Accumulated power on time, hours:minutes 7031:09",
        "  number of hours powered up = 7031.15",
    ],
)
def test_hours_of_a_scsi_disk(line):
    assert parse_smartctl(f"SMART Health Status: OK\n{line}").hours == 7031

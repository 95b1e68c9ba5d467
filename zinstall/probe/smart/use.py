"""How much a disk has been used. ATA disks say that in attributes."""

import re

from zinstall.probe.smart.readings import Readings

# Only those in which smartctl's name gives the unit.
_WRITES = r"Total_(LBAs)_Written|(?:Host|Lifetime|Total)_Writes_(32MiB|MiB|GiB)"
_UNITS = {"LBAs": 512, "MiB": 2**20, "32MiB": 2**25, "GiB": 2**30}
_MOST_HOURS = 2**24 - 1  # smartctl's own limit: more means that other fields are packed in


def hours_of_use(readings: Readings) -> int | None:
    # Where the name ends in Minutes or Seconds, smartctl prints hours all the same.
    counts = (row.raw for row in readings.attributes if row.name.startswith("Power_On_"))
    hours = next(counts, None) if readings.hours is None else readings.hours
    return None if hours is None or hours > _MOST_HOURS else hours


def bytes_written(readings: Readings) -> int | None:
    sector = readings.logical_sector.value or 512
    if not readings.is_unlisted:
        for row in readings.attributes:
            unit = re.fullmatch(_WRITES, row.name)
            # With larger sectors, some makers count those and some go on counting 512 bytes.
            if row.raw and unit and (unit[2] or sector == 512):
                return row.raw * _UNITS[unit[1] or unit[2]]
    return readings.sectors_written * sector if readings.sectors_written else readings.bytes_written

"""How much a disk has been used. ATA disks say that in attributes."""

import re

from zinstall.probe.smart.readings import Readings

# Only those in which smartctl's name gives the unit.
_WRITES = r"Total_(LBAs)_Written|(?:Host|Lifetime|Total)_Writes_(32MiB|MiB|GiB)"
_UNITS = {"LBAs": 512, "MiB": 2**20, "32MiB": 2**25, "GiB": 2**30}


def hours_of_use(readings: Readings) -> int | None:
    counts = (row.raw for row in readings.attributes if row.name == "Power_On_Hours")
    return next(counts, None) if readings.hours is None else readings.hours


def bytes_written(readings: Readings) -> int | None:
    for row in readings.attributes:
        if row.raw and (unit := re.fullmatch(_WRITES, row.name)):
            return row.raw * _UNITS[unit[1] or unit[2]]
    return readings.bytes_written

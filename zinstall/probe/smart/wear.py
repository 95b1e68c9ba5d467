"""How worn an SSD is. ATA leaves its attributes to the makers, who use them in opposite ways."""

from zinstall.model.smart import WORN_PERCENT
from zinstall.probe.smart.readings import Attribute, Measure, Readings
from zinstall.probe.smart.use import bytes_written

# In these the value runs down from 100, and the raw number counts something else.
_COUNTDOWNS = {
    (177, "Wear_Leveling_Count"),
    (202, "Percent_Lifetime_Remain"),
    (233, "Media_Wearout_Indicator"),
}
# In these the life that is left is the value or the raw number, even within one model.
_EITHER_WAY = {(169, "Remaining_Lifetime_Perc"), (231, "SSD_Life_Left")}
# The erase cycles for which the flash of such disks can be rated.
_FEWEST_CYCLES, _MOST_CYCLES = 200, 10_000
_ROUNDING = 2


def percent_worn(readings: Readings) -> int | None:
    """The worst of the counters that can be read with confidence."""
    standard = readings.measures.get(Measure.PERCENT_WORN)
    if readings.is_unlisted:
        return standard
    counters = [
        row for row in readings.attributes if (row.id, row.name) in _COUNTDOWNS | _EITHER_WAY
    ]
    erases = next((r.raw for r in readings.attributes if r.name == "Average_Erase_Count"), None)
    blank = [row for row in counters if _is_blank(row)]
    read = [_worn(row, erases) for row in counters if row not in blank]
    known = [worn for worn in (standard, *read) if worn is not None]
    if any(known):
        return max(known)
    # A counter at 0 has run down or was never kept, and only the disk's use tells which.
    if any((row.id, row.name) in _EITHER_WAY for row in blank) and _is_well_used(readings, erases):
        return 100
    # A counter that has never moved does not outweigh one that is in doubt.
    return 0 if known and None not in read else None


def _is_blank(row: Attribute) -> bool:
    return row.normalized == 0 and not row.raw


def _is_well_used(readings: Readings, erases: int | None) -> bool:
    size = readings.size.value or readings.rough_size
    fillings = (bytes_written(readings) or 0) // size if size else 0
    return max(erases or 0, fillings) >= _FEWEST_CYCLES


def _worn(row: Attribute, erases: int | None) -> int | None:
    value, raw = row.normalized, row.raw
    if value is None or value > 100:
        return None
    # Many leave the raw number at 0, so by itself that says nothing.
    if (row.id, row.name) in _EITHER_WAY and raw is not None and raw <= 100 and (raw or erases):
        return _settled(100 - value, 100 - raw, erases)
    if value == 0:
        # Micron's raw number is the share that is used. The others stop at 1, or are not kept.
        return 100 if row.id == 202 and (raw or 0) >= 100 else None
    return 100 - value


def _settled(by_value: int, by_raw: int, erases: int | None) -> int | None:
    if abs(by_value - by_raw) <= _ROUNDING or min(by_value, by_raw) >= WORN_PERCENT:
        return by_value
    fitting = [worn for worn in (by_value, by_raw) if erases is not None and _fits(worn, erases)]
    return fitting[0] if len(fitting) == 1 else None


def _fits(worn: int, erases: int) -> bool:
    """Whether some rating makes that many erases come to that share of the life."""
    return (worn - 1) * _FEWEST_CYCLES <= 100 * erases <= (worn + 1) * _MOST_CYCLES

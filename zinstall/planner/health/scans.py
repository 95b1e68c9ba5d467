"""What a pool's "scan" lines say of its scrubs and resilvers."""

import re
import time

from zinstall.model.pools import PoolReport

_TIME = r"\w{3} (\w{3} \d+ \d\d:\d\d:\d\d \d{4})"


def _time_after(words: str, pool: PoolReport) -> float | None:
    found = re.search(rf"(?m)^{words} {_TIME}", pool.scan)
    return time.mktime(time.strptime(found[1], "%b %d %H:%M:%S %Y")) if found else None


def last_scrub(pool: PoolReport) -> float | None:
    return _time_after("scrub (?:repaired|completed) .* on", pool)


def start_of_paused_scrub(pool: PoolReport) -> float | None:
    """The time of the pause says little, since every import sets it anew."""
    return _time_after("scrub paused since .* scrub started on", pool)


def no_scrub_since(pool: PoolReport) -> float | None:
    """ZFS remembers one scan, so whatever it reports in a scrub's place came after the last."""
    return _time_after(".*? (?:on|since)", pool)


def is_scrubbing(pool: PoolReport) -> bool:
    return pool.scan.startswith("scrub in progress")


def is_resilvering(pool: PoolReport) -> bool:
    return bool(re.search(r"(?m)^resilver (?:\(\S+\) )?in progress", pool.scan))

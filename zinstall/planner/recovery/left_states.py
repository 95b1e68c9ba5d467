"""The datasets that a rollback leaves behind, and the clones that take their places."""

import re
from collections import defaultdict
from collections.abc import Iterable

from zinstall.model.backup import StoredDataset

STAMP = "%Y%m%d-%H%M%S"
_LEFT = re.compile(r"(.+)-before-rollback-\d{8}-\d{6}")
_CLONE = re.compile(r"(.+)-after-rollback-(\d{8}-\d{6})")
# `zfs get` can list these as local or received, but a clone has them from its origin.
_FROM_THE_ORIGIN = (
    *("encryption", "keyformat", "keylocation", "pbkdf2iters", "version", "mlslabel"),
    *("filesystem_count", "snapshot_count"),
)


def left_snapshot(stamp: str) -> str:
    return f"before-rollback-{stamp}"


def left_name(dataset: str, stamp: str) -> str:
    return f"{dataset}-{left_snapshot(stamp)}"


def clone_name(dataset: str, stamp: str) -> str:
    return f"{dataset}-after-rollback-{stamp}"


def origin_of_left(name: str) -> str | None:
    """The dataset that this one was, until a rollback left it."""
    match = _LEFT.fullmatch(name)
    return match[1] if match else None


def unfinished_clone(names: Iterable[str]) -> tuple[str, str] | None:
    """The topmost dataset that its clone has yet to replace, and that rollback's stamp."""
    matches = filter(None, map(_CLONE.fullmatch, sorted(names, key=lambda n: n.count("/"))))
    return next(((match[1], match[2]) for match in matches), None)


def has_begun_trading(stamp: str, datasets: Iterable[str], origins: Iterable[str]) -> bool:
    """The first step is a promotion, which makes a clone the origin of another dataset."""
    return any(name.endswith(left_name("", stamp)) for name in datasets) or any(
        f"{clone_name('', stamp)}@" in origin for origin in origins
    )


def clone_properties(original: StoredDataset) -> dict[str, str]:
    """ZFS would mount a clone at once, so it cannot be mounted until it takes over."""
    own = {
        # ZFS lists a lifted quota as 0, and refuses to set that.
        name: "none" if name in ("quota", "refquota") and value == "0" else value
        for name, value in original.properties.items()
        if name not in _FROM_THE_ORIGIN
    }
    return own | {"canmount": "off"}


def histories(snapshots: Iterable[str]) -> dict[str, dict[str, str]]:
    """Each dataset's snapshots by short name, with those of the states that it has left.

    `snapshots` is oldest first. One that was taken of a left state later on shows nothing new.
    """
    own: dict[str, dict[str, str]] = defaultdict(dict)
    left: dict[str, dict[str, str]] = defaultdict(dict)
    for full in snapshots:
        holder, _, name = full.partition("@")
        own[holder][name] = full
        if (dataset := origin_of_left(holder)) and holder == f"{dataset}-{name}":
            left[dataset] |= own[holder]
    return {dataset: left.get(dataset, {}) | taken for dataset, taken in own.items()}

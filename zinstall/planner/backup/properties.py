"""A replica's properties: the original's, except where they would act on the running system."""

from zinstall.model.backup import KEPT, KEPT_CANMOUNT, KEPT_KEY, OWN, RETIRED, StoredDataset

# Limits too: the replica holds older snapshots as well, and could not receive under them.
_DEFERRED = (
    *("canmount", "sharenfs", "sharesmb", "volmode", "snapdev", "keylocation"),
    *("quota", "refquota", "reservation", "refreservation", "filesystem_limit", "snapshot_limit"),
    "zoned",  # below it, no mount point can be set
    "com.sun:auto-snapshot",
)
# `zfs get` can list these as local or received, but they come with the data or cannot be set.
_NOT_SETTINGS = (
    *("volsize", "version", "keyformat", "pbkdf2iters", "encryption"),
    *("filesystem_count", "snapshot_count", "mlslabel"),
)
_NEVER_CLEARED = ("canmount", "keylocation", *_NOT_SETTINGS)
_ZERO_IS_NONE = (f"{KEPT}quota", f"{KEPT}refquota")
NO_DEVICES = {"volmode": "none"}
INERT = {
    **dict.fromkeys(("canmount", "sharenfs", "sharesmb"), "off"),
    "mountpoint": "none",
    "com.sun:auto-snapshot": "false",
    **NO_DEVICES,
}
"""For the datasets that hold a backup on another machine. All below them inherit it."""


def replica_properties(original: StoredDataset, is_far: bool = False) -> dict[str, str]:
    """On another machine, none takes effect."""
    own = {
        KEPT + name if is_far or name.startswith(_DEFERRED) else name: value
        for name, value in original.properties.items()
        if name not in _NOT_SETTINGS and not name.startswith(OWN)
    }
    if not original.path:
        return {name: value for name, value in own.items() if name != KEPT_CANMOUNT} | NO_DEVICES
    if original.inherits_key:
        own[KEPT_KEY] = "inherited"
    return own if original.is_volume else {"canmount": "noauto", KEPT_CANMOUNT: "on", **own}


def property_changes(
    original: StoredDataset, copy: StoredDataset, is_far: bool = False
) -> tuple[dict[str, str], list[str]]:
    """Those to set, with canmount first, and those to clear."""
    wanted = replica_properties(original, is_far)
    surplus = [
        name
        for name in copy.properties
        if name not in wanted and name not in _NEVER_CLEARED
        if name.startswith((KEPT, RETIRED)) or not (is_far or name.startswith(OWN))
    ]
    return {k: v for k, v in wanted.items() if copy.properties.get(k) != v}, surplus


def retirement(copy: StoredDataset) -> dict[str, str]:
    """What keeps a last copy from mounting in a replica that takes the original's place."""
    mounts = copy.properties.get(KEPT_CANMOUNT) == "on"
    return {KEPT_CANMOUNT: "noauto", RETIRED: "on"} if mounts else {}


def kept_properties(copy: StoredDataset) -> dict[str, str]:
    """What is to be set when the replica takes the original's place."""
    return {
        # ZFS lists a lifted quota as 0, and refuses to set that.
        name.removeprefix(KEPT): "none" if name in _ZERO_IS_NONE and value == "0" else value
        for name, value in copy.properties.items()
        if name.startswith(KEPT) and name != KEPT_KEY
    }


def original_properties(copy: StoredDataset, is_far: bool) -> dict[str, str]:
    """Those that the dataset had on the system."""
    in_effect = {
        name: value
        for name, value in copy.properties.items()
        if not (is_far or name.startswith((OWN, *_DEFERRED)) or name in _NOT_SETTINGS)
    }
    as_it_lived = {"canmount": copy.properties[RETIRED]} if RETIRED in copy.properties else {}
    return in_effect | kept_properties(copy) | as_it_lived


def was_sent_raw(copy: StoredDataset, is_far: bool) -> bool:
    """Another machine may have encrypted what came to it in the clear."""
    had_key = KEPT_KEY in copy.properties or f"{KEPT}keylocation" in copy.properties
    return copy.is_encrypted and (had_key or not is_far)

"""Encrypted volumes that stay, but open only with something that would be left or erased."""

from collections.abc import Iterator

from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, blocker
from zinstall.model.machine import Machine
from zinstall.model.paths import enclosing, is_within_any
from zinstall.model.plan import Selection
from zinstall.model.tables import CrypttabEntry

_OWN_KEY = (
    "Give it a passphrase or key file of its own with `cryptsetup luksAddKey`, and name that in "
    "/etc/crypttab."
)
# These open a key file with a passphrase or a smart card, so the file alone gives nothing away.
_UNWRAPPING = ("decrypt_gnupg", "decrypt_gnupg-sc", "decrypt_opensc", "decrypt_ssl")


def _runs_script(volume: CrypttabEntry, *names: str) -> bool:
    return any(o.startswith("keyscript=") and o.endswith(names) for o in volume.options)


def plain_key(volume: CrypttabEntry) -> str | None:
    """The file whose contents are enough to open it."""
    return None if _runs_script(volume, *_UNWRAPPING) else volume.key_path


def _derived_from(volume: CrypttabEntry) -> str | None:
    """The volume from whose master key this one's key is made."""
    return volume.key if _runs_script(volume, "decrypt_derived") else None


def _needs(volume: CrypttabEntry) -> Iterator[tuple[str, str]]:
    yield "key", volume.key
    for option in volume.options:
        if option.startswith("header="):
            yield "header", option.removeprefix("header=")


def _disks_named(machine: Machine, place: str) -> set[str]:
    """A device itself, passdev's DEVICE:FILE, or systemd's FILE:DEVICE."""
    names = (place, place.partition(":/")[0], place.partition(":")[2])
    return {path for name in names if name for path in machine.disks_behind(name)}


def stranded_key_findings(
    machine: Machine, selection: Selection, retired: set[str]
) -> Iterator[Finding]:
    """For a conversion. `retired` has the sources of the volumes that go."""
    gone = {volume.name for volume in machine.crypttab if volume.source in retired}
    mounts = {mount.target: mount for mount in selection.mounts}

    def is_left(path: str) -> bool:
        holder = mounts.get(enclosing(path, mounts) or "/")
        is_skipped = holder is not None and holder.treatment == "skip" and not holder.virtual
        return is_skipped or is_within_any(path, selection.exclude)

    for volume in (volume for volume in machine.crypttab if volume.source not in retired):
        if _derived_from(volume) in gone:
            yield blocker(
                "derived-key",
                f"The key of {volume.name} is derived from {volume.key}, which the new system "
                "does not open.",
                _OWN_KEY,
            )
        for part, place in _needs(volume):
            if place.startswith("/") and ":" not in place and is_left(place):
                yield blocker(
                    "derived-key",
                    f"{volume.name} stays in use, but its {part}, {place}, would not be copied.",
                    "Have that copied, or move it and name its new place in /etc/crypttab.",
                )


def erased_key_findings(machine: Machine, disk: Disk) -> Iterator[Finding]:
    """For any erase of `disk`."""
    sources = {volume.name: volume.source for volume in machine.crypttab}
    has_luks = any(device.filesystem == "crypto_LUKS" for device in disk.tree())
    for volume in machine.crypttab:
        if machine.disks_behind(volume.source) == {disk.path}:
            continue
        # A conversion has retired the old root's line, so any LUKS header may be the one.
        if (parent := _derived_from(volume)) and (
            disk.path in machine.disks_behind(sources[parent]) if parent in sources else has_luks
        ):
            yield blocker(
                "derived-key",
                f"The key of {volume.name} is derived from {parent}. If {disk.path} holds that, "
                f"erasing it locks {volume.name} for good.",
                _OWN_KEY,
            )
        for part, place in _needs(volume):
            if disk.path in _disks_named(machine, place):
                yield blocker(
                    "derived-key",
                    f"{disk.path} holds the {part} of {volume.name}, which erasing it would lock "
                    "for good.",
                    f"Move the {part} elsewhere, and name its new place in /etc/crypttab.",
                )

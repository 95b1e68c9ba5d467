"""What is given away, or locks the user out, with and without encryption."""

from collections.abc import Iterator

from zinstall.model.answers import Answers
from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.machine import Machine
from zinstall.model.paths import is_within, is_within_any, nearest
from zinstall.model.plan import Selection
from zinstall.model.text import some_of
from zinstall.planner.defaults import encrypted_places, settled
from zinstall.planner.packages import uses_dracut
from zinstall.planner.source.dependent_keys import plain_key, stranded_key_findings
from zinstall.planner.source.old_storage import OldStorage, treated
from zinstall.planner.source.old_swap import lost_swap
from zinstall.planner.storage import disks


def unlocks_remotely(machine: Machine) -> bool:
    is_shut = machine.boot_setup is not None and machine.boot_setup.has_remote_keys is False
    return "dropbear-initramfs" in machine.packages and not uses_dracut(machine) and not is_shut


def needs_console_access(machine: Machine, answers: Answers) -> bool:
    is_out_of_reach = machine.session.remote and not unlocks_remotely(machine)
    return is_out_of_reach and settled(machine, answers).pool.encryption != "none"


def followed_findings(machine: Machine, given: Answers, selection: Selection) -> Iterator[Finding]:
    if given.pool.encryption is None and (secret := encrypted_places(machine, selection)):
        yield note(
            "stays-encrypted",
            f"{some_of(secret)} is encrypted now, so the pool is encrypted too.",
            'To decrypt it, choose "none" in the wizard or as pool.encryption.',
        )
    kind = settled(machine, given, selection).swap.kind
    if given.swap.kind is None and kind != "none":
        successor = "zram" if kind == "zram" else "a swap partition"
        yield note(
            "swap-replaced",
            f"The old swap space is replaced by {successor}.",
            'To go without, choose "none" in the wizard or as swap.kind.',
        )


def encryption_findings(
    machine: Machine, answers: Answers, selection: Selection
) -> Iterator[Finding]:
    """`answers` are settled."""
    is_encrypted, retired = answers.pool.encryption != "none", retired_sources(machine, selection)
    yield from stranded_key_findings(machine, selection, retired)
    yield from _boot_findings(machine, selection, retired, is_encrypted)
    if not is_encrypted:
        if secret := encrypted_places(machine, selection):
            yield warning(
                "decrypts",
                f"{some_of(secret)} is encrypted now, and the pool will not be.",
                "Choose native or LUKS encryption to keep it so.",
            )
        return
    if clear := [s.source for s in lost_swap(machine, selection, True) if not s.is_replaced]:
        yield note(
            "clear-swap",
            f"The new system does not use the swap space {some_of(clear)}, through which the "
            "pool's contents could reach a disk in the clear.",
        )
    if not machine.has_aes:
        yield warning(
            "no-aes",
            "This processor has no AES instructions.",
            "Reading and writing will be several times slower with encryption.",
        )
    if unlocks_remotely(machine):
        yield note("dropbear", "`cryptroot-unlock` over SSH unlocks the new system, with dropbear.")
    elif needs_console_access(machine, answers):
        message = "The new system asks for its passphrase at every boot, before SSH starts."
        if answers.pool.console_access:
            yield warning("remote-encryption", message, "You will need this machine's console.")
        else:
            yield blocker(
                "remote-encryption",
                f"{message} You are connected over the network.",
                "Set up dropbear-initramfs with your key first, or confirm that you can reach the "
                "console: in the wizard, or with `console_access = true` under [pool].",
            )


def retired_sources(machine: Machine, selection: Selection) -> set[str]:
    return {*OldStorage(machine, selection.mounts).retired, *selection.swap_files}


def _boot_findings(
    machine: Machine, selection: Selection, retired: set[str], pool_is_encrypted: bool
) -> Iterator[Finding]:
    """What the tables show. The prerequisites step searches /boot and an initramfs itself."""
    was_hidden = disks.boot_is_encrypted(machine)
    exposed = {
        key
        for volume in (machine.crypttab if was_hidden or pool_is_encrypted else ())
        if (key := plain_key(volume))
        if key in machine.hooked_keys
        or (is_within(key, "/boot") and _is_copied(key, selection))
        or (was_hidden and "initramfs" in volume.options and volume.source not in retired)
    }
    if exposed:
        yield blocker(
            "encrypted-boot",
            f"The boot pool is in the clear, and would hold the key {some_of(sorted(exposed))}.",
            "Keep that file out of /boot and the initramfs first.",
        )
    elif was_hidden:
        yield warning(
            "encrypted-boot",
            "/boot is encrypted now, but the boot pool is in the clear.",
            "The old initramfs images, which may hold keys, are not copied.",
        )


def _is_copied(path: str, selection: Selection) -> bool:
    holder = nearest(path, (mount.target for mount in selection.mounts))
    is_excluded = is_within_any(path, selection.exclude)
    return holder in treated(selection.mounts, "copy") and not is_excluded

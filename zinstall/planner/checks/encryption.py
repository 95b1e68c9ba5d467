"""What is given away, or locks the user out, with and without encryption."""

from collections.abc import Iterator

from zinstall.model.answers import Answers
from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.machine import Machine
from zinstall.model.paths import is_within, nearest
from zinstall.model.plan import Selection
from zinstall.model.text import some_of
from zinstall.planner import disks
from zinstall.planner.old_storage import OldStorage
from zinstall.planner.packages import uses_dracut


def unlocks_remotely(machine: Machine) -> bool:
    is_shut = machine.boot_setup is not None and machine.boot_setup.has_remote_keys is False
    return "dropbear-initramfs" in machine.packages and not uses_dracut(machine) and not is_shut


def needs_console_access(machine: Machine, answers: Answers) -> bool:
    encrypted = answers.pool.encryption != "none"
    return encrypted and machine.session.remote and not unlocks_remotely(machine)


def encryption_findings(
    machine: Machine, answers: Answers, selection: Selection
) -> Iterator[Finding]:
    yield from _key_findings(machine, selection)
    if answers.pool.encryption == "none":
        copied = (mount.target for mount in selection.mounts if mount.treatment == "copy")
        if secret := [place for place in copied if disks.is_encrypted(machine, place)]:
            yield warning(
                "decrypts",
                f"{some_of(secret)} is encrypted now, and its copy will not be.",
                "Choose native or LUKS encryption to keep it so.",
            )
        return
    if clear := _swap_in_the_clear(machine, selection):
        yield warning(
            "clear-swap",
            f"The swap space {some_of(clear)} stays in use and is not encrypted, so the pool's "
            "contents can reach it in the clear.",
            "Take it out of /etc/fstab, and choose a swap partition or zram here.",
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


def _retired(machine: Machine, selection: Selection) -> set[str]:
    return {*OldStorage(machine, selection.mounts).retired, *selection.swap_files}


def _swap_in_the_clear(machine: Machine, selection: Selection) -> list[str]:
    gone = _retired(machine, selection)
    hidden = [inner for _, d in machine.devices() if d.kind == "crypt" for inner in d.tree()]
    places = {mount.target for mount in selection.mounts}

    def is_clear(source: str) -> bool:
        if found := machine.named(source):
            return any(device not in hidden for _, device in found)
        is_file = source.startswith("/") and not source.startswith("/dev/")
        return is_file and not disks.is_encrypted(machine, nearest(source, places))

    spaces = (entry.source for entry in machine.fstab if entry.filesystem == "swap")
    return [source for source in spaces if source not in gone and is_clear(source)]


def _key_findings(machine: Machine, selection: Selection) -> Iterator[Finding]:
    retired = _retired(machine, selection)
    staying = [entry for entry in machine.crypttab if entry.source not in retired]
    gone = {entry.name for entry in machine.crypttab if entry.source in retired}
    for entry in staying:
        if entry.key in gone and any("decrypt_derived" in option for option in entry.options):
            yield warning(
                "derived-key",
                f"The key of {entry.name} is derived from {entry.key}, which the new system does "
                "not open.",
                "Give it a key file or a passphrase first, or it will stay locked.",
            )
    if not disks.boot_is_encrypted(machine):
        return
    exposed = {
        *machine.hooked_keys,
        *(e.key_path for e in staying if e.key_path and "initramfs" in e.options),
        *(
            e.key_path
            for e in machine.crypttab
            if e.key_path and is_within(e.key_path, "/boot") and e.key_path not in selection.exclude
        ),
    }
    if exposed:
        yield blocker(
            "encrypted-boot",
            f"/boot is encrypted now, but the boot pool is in the clear, and would hold the key "
            f"{some_of(sorted(exposed))}.",
            "Keep that file out of /boot and the initramfs first.",
        )
    else:
        yield warning(
            "encrypted-boot",
            "/boot is encrypted now, but the boot pool is in the clear.",
            "The old initramfs images, which may hold keys, are not copied.",
        )

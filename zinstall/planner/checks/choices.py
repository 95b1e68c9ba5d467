"""What the user's answers rule out, or lead to."""

from collections.abc import Iterator

from zinstall.model.answers import Answers
from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.machine import Machine
from zinstall.model.paths import is_within
from zinstall.model.plan import Selection
from zinstall.model.text import some_of
from zinstall.planner import disks, pools
from zinstall.planner.checks.machine import layers_under
from zinstall.planner.datasets import optional_places

_BOOT_NEEDS = (
    *disks.SYSTEM_MOUNTS,
    *("/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib/modules", "/usr/share", "/var/cache/debconf"),
    *("/bin", "/sbin", "/lib", "/lib64", "/boot/grub", "/etc/fstab", "/etc/passwd", "/etc/systemd"),
)


def choice_findings(machine: Machine, answers: Answers, selection: Selection) -> Iterator[Finding]:
    if answers.source.root != "/":
        yield blocker(
            "rescue-source",
            "zinstall converts only the system that it runs on.",
            'Boot that system, and set source.root to "/".',
        )
    if answers.pool.encryption == "luks":
        yield blocker(
            "luks", "zinstall cannot put the pool on LUKS.", 'Choose "native" encryption.'
        )
    yield from exclusion_findings(answers.source.exclude)
    mounts = {mount.target: mount for mount in selection.mounts}
    for target, wanted in answers.source.mounts.items():
        if target not in mounts:
            yield blocker(
                "unknown-mount",
                f"source.mounts names {target}, but nothing is mounted there.",
                "Mount it, or remove the key.",
            )
        elif mounts[target].treatment != wanted:
            yield blocker(
                "mount-choice",
                f'{target} cannot be set to "{wanted}": {mounts[target].reason}.',
                "Remove it from source.mounts.",
            )
    places = optional_places(machine, answers, selection.mounts)
    for path in answers.datasets.drop:
        if machine.folders.get(path, path) not in places:
            yield blocker(
                "unknown-dataset",
                f"datasets.drop names {path}, which has no optional dataset.",
                f"There are: {some_of(list(places), 12) or 'none'}.",
            )
    if answers.run.quiesce == "rescue" and (obstacle := rescue_obstacle(machine)):
        yield blocker(
            "rescue-unsafe",
            f"Rescue mode is not safe here: {obstacle}.",
            'Set run.quiesce to "services".',
        )
    yield from _consequences(machine, answers, selection)


def exclusion_findings(paths: tuple[str, ...]) -> Iterator[Finding]:
    for path in paths:
        if needed := next((place for place in _BOOT_NEEDS if is_within(place, path)), None):
            yield blocker(
                "exclude-essential",
                f"{path} cannot be left out: the system needs {needed}.",
                "Exclude something further down.",
            )


def rescue_obstacle(machine: Machine) -> str | None:
    if not machine.session.at_console:
        return "it ends SSH and desktop sessions, and you are not at a console"
    if not machine.session.root_password_usable:
        return "it asks for root's password, and that account is locked"
    return None


def _consequences(machine: Machine, answers: Answers, selection: Selection) -> Iterator[Finding]:
    copied = [mount for mount in selection.mounts if mount.treatment == "copy"]
    if answers.pool.encryption == "none":
        if secret := [m.target for m in copied if "crypt" in layers_under(machine, m.target)]:
            yield warning(
                "decrypts",
                f"{some_of(secret)} is encrypted now, and its copy will not be.",
                "Choose native encryption to keep it so.",
            )
    elif machine.session.remote:
        yield warning(
            "remote-encryption",
            "The new system asks for its passphrase at every boot, before SSH starts.",
            "Go on only if you can reach this machine's console.",
        )
    if any(mount.filesystem == "btrfs" for mount in copied):
        yield warning(
            "btrfs-snapshots",
            "btrfs snapshots inside the copied folders are copied as ordinary files.",
            "Exclude their folders.",
        )
    if selection.swap_files:
        yield note(
            "swap-file",
            f"The swap file {some_of(selection.swap_files)} is skipped, as swap files do not work "
            "on ZFS.",
        )
    if selection.dispensable:
        yield warning(
            "stays-on-old-disk",
            f"{some_of(selection.dispensable)} stays on the old disk.",
            "It gets the nofail option, so that the new system boots without that disk.",
        )
    has_containers = any("docker" in folder or "container" in folder for folder in machine.folders)
    if has_containers and () < pools.version_of(machine, "zfsutils-linux") < (2, 2):
        yield warning(
            "containers",
            "Docker's and podman's overlay stores need ZFS 2.2.",
            "Install ZFS from backports first, or your containers will not start.",
        )

"""Under Secure Boot: the key that signs the ZFS module, and getting it enrolled."""

from steps.convert.run import Conversion
from zinstall.engine.node import Waiting
from zinstall.model.journal import Choice, Question
from zinstall.model.paths import STATE_FOLDER, TARGET_ROOT
from zinstall.planner import commands
from zinstall.system import secure_boot
from zinstall.system.secure_boot import DKMS_CERTIFICATE, DKMS_KEY

_CERTIFICATE = f"{STATE_FOLDER}/mok.der"
_KEPT_AS = {DKMS_KEY: f"{STATE_FOLDER}/dkms.key", DKMS_CERTIFICATE: f"{STATE_FOLDER}/dkms.pub"}


async def unenrolled_key(run: Conversion) -> str | None:
    """The certificate of the key that DKMS is going to sign with, if the kernel would refuse it."""
    tree = run.source.tree
    if not run.machine.checks_modules:
        return None
    key, certificate = secure_boot.dkms_key_paths(tree)
    is_usual = (key, certificate) == (DKMS_KEY, DKMS_CERTIFICATE)
    if is_usual and not (tree.exists(key) and tree.read(certificate)):
        tree.make_folder("/var/lib/dkms")
        await run.execute(commands.make_signing_key(DKMS_KEY, certificate))
    content = tree.path(certificate).read_bytes() if tree.exists(certificate) else b""
    return certificate if content and not secure_boot.is_enrolled(run.host, content) else None


async def enrolment(run: Conversion, certificate: str) -> Waiting:
    cause = (
        "The machine has restarted, but the key that signs the ZFS module is still not enrolled. "
        "The request lapses if its screen is missed. Enrol it again:"
        if run.has_rebooted()
        else "Secure Boot does not trust the key that signs the ZFS module. Enrol it:"
    )
    question = Question(
        key="enrol",
        text=cause,
        details=(
            f"1. Run `mokutil --import {certificate}`, and choose a one-time password.",
            "2. Reboot, at the console. A blue screen waits 10 seconds for a key press.",
            '3. Choose "Enroll MOK", "Continue" and "Yes", type that password, and reboot.',
            "4. Back in this system, `zinstall resume` goes on from here.",
        ),
        choices=(Choice(key="retry", text="It is enrolled: look again"),),
    )
    return await run.reboot_request(question)


async def await_enrolment(run: Conversion, kernel: str) -> None:
    """Call inside the chroot's mounts. Waits if enrolling the copy's key would help."""
    signature = await secure_boot.zfs_signature(run.host, kernel, TARGET_ROOT)
    own = run.target.tree.path(DKMS_CERTIFICATE)
    if signature and own.exists() and signature.is_by(own.read_bytes()):
        run.host.path(_CERTIFICATE).write_bytes(own.read_bytes())
        raise await enrolment(run, _CERTIFICATE)


def kept_key(run: Conversion) -> dict[str, bytes]:
    paths = {name: run.target.tree.path(kept) for name, kept in _KEPT_AS.items()}
    return {name: path.read_bytes() for name, path in paths.items() if path.exists()}


def restore_key(run: Conversion, key: dict[str, bytes]) -> None:
    """DKMS would make a new key in every fresh copy, and no enrolment would ever fit."""
    tree = run.target.tree
    if key.keys() == _KEPT_AS.keys() and not tree.exists(DKMS_KEY):
        for name, content in key.items():
            tree.write(name, content, 0o600 if name == DKMS_KEY else 0o644)
        keep_key(run)


def keep_key(run: Conversion) -> None:
    """In the new system's state folder, which no copy overwrites."""
    tree = run.target.tree
    if run.machine.secure_boot and not run.source.tree.exists(DKMS_KEY):
        for name in filter(tree.exists, _KEPT_AS):
            tree.write(_KEPT_AS[name], tree.path(name).read_bytes(), 0o600)

"""Under Secure Boot: the key that signs the ZFS module, and getting it enrolled."""

from steps.convert.run import Conversion
from zinstall.engine.node import Waiting
from zinstall.model.finding import note
from zinstall.model.journal import Choice, Question
from zinstall.model.paths import STATE_FOLDER, TARGET_ROOT
from zinstall.system import secure_boot
from zinstall.system.secure_boot import DKMS_CERTIFICATE, DKMS_KEY

_CERTIFICATE = f"{STATE_FOLDER}/mok.der"
_KEPT_AS = {DKMS_KEY: f"{STATE_FOLDER}/dkms.key", DKMS_CERTIFICATE: f"{STATE_FOLDER}/dkms.pub"}


async def enrolment(run: Conversion, certificate: str) -> Waiting:
    cause = (
        "The machine has restarted, but the key that signed the ZFS module is still not enrolled. "
        "The request lapses if its screen is missed. Enrol it again:"
        if run.has_rebooted()
        else "Secure Boot does not trust the key that signed the ZFS module. Enrol it:"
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


async def signature_faults(run: Conversion, kernel: str) -> list[str]:
    """Call inside the chroot's mounts. Waits if enrolling the copy's key would help."""
    signature = await secure_boot.zfs_signature(run.host, kernel, TARGET_ROOT)
    if signature is None:
        return [f"Secure Boot is on, and the ZFS module for {kernel} is not signed."]
    if secure_boot.is_trusted(run.host, signature):
        await run.remember([note("signed", "The ZFS module is signed by an enrolled key.")])
        return []
    own = run.target.tree.path(DKMS_CERTIFICATE)
    if not own.exists() or not signature.is_by(own.read_bytes()):
        return [f"The ZFS module for {kernel} is signed by a key that is not enrolled."]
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

"""What the copy would put in the clear, as far as only the source's own files can tell."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from steps.boot.image_keys import FIND_THE_HOOK, keys_in_image
from steps.boot.images import image_of
from steps.boot.keys import Keys, holders, read_keys
from steps.convert.run import Conversion
from zinstall.model.finding import Finding, blocker
from zinstall.model.job import Job
from zinstall.model.paths import is_within_any
from zinstall.model.plan import Selection
from zinstall.model.text import printable, some_of
from zinstall.planner.source.old_storage import treated
from zinstall.planner.storage.disks import boot_is_encrypted
from zinstall.probe.fscrypt import encrypted_folders
from zinstall.probe.initramfs import probe_boot_images
from zinstall.system.chroot import chroot_mounts
from zinstall.system.installation import Installation
from zinstall.system.threads import Stop, in_thread


async def fscrypt_findings(system: Installation, job: Job, selection: Selection) -> list[Finding]:
    """The plan went by a quick look, which can miss a folder that lies deep."""
    if job.layout.encrypted or job.origin.may_decrypt:
        return []
    mounts = [mount for mount in system.mounts() if mount.target in job.origin.copied_mounts]
    left_out = {*selection.exclude, *selection.omitted}

    def search(stop: Stop) -> list[str]:
        return [
            folder
            for mount in mounts
            for folder in encrypted_folders(system, mount, left_out=left_out, check_stop=stop.check)
        ]

    if not (folders := await in_thread(search)):
        return []
    message = f"{some_of(folders)} is encrypted with fscrypt, and its copy would not be."
    advice = 'Choose an encryption for the pool, exclude it, or choose "none" to decrypt it.'
    return [blocker("decrypts", message, advice)]


async def guarded_keys(run: Conversion) -> Keys:
    """There are none to guard if the old /boot and the new pool are both in the clear."""
    machine, layout = run.machine, run.layout
    if not layout.encrypted and not boot_is_encrypted(machine):
        return {}
    pools = {pool.name for pool in machine.zfs.imported} - {pool.name for pool in layout.pools}
    return await read_keys(run.source, () if run.origin.rescue else sorted(pools))


async def key_findings(run: Conversion) -> list[Finding]:
    """Before a disk is erased: the newest initramfs shows what the next one will hold."""
    if not (keys := await guarded_keys(run)):
        return []
    source, selection = run.source, run.private.selection
    files = dict(_boot_files(source, selection))
    found = await in_thread(lambda stop: list(holders(keys, files, stop)))
    findings = [
        _exposed(key, files[path], "Remove or exclude that file.") for key, path in found[:1]
    ]
    copied = [image for image in probe_boot_images(source.tree) if image in files.values()]
    searches = dict.fromkeys(copied, (keys, set[str]()))
    for kernel in run.machine.kernels[-1:]:
        arriving = {p: key for p, key in keys.items() if not is_within_any(p, selection.exclude)}
        searches.setdefault(image_of(kernel.version), (arriving, _left_with_their_lines(run)))
    advice = f"{FIND_THE_HOOK} Then rebuild the initramfs. Or exclude the key from the copy."
    async with chroot_mounts(run.host, source.root) if source.root else contextlib.nullcontext():
        for image, (sought, ignored) in searches.items():
            held = await keys_in_image(source, run.layout.initramfs, image, sought, ignored) or {}
            findings += [_exposed(key, f"{name} in {image}", advice) for key, name in held.items()]
    return findings


def _exposed(key: str, place: str, advice: str) -> Finding:
    message = f"The boot pool is in the clear, and would hold the key {key}, as {place}."
    return blocker("encrypted-boot", printable(message), advice)


def _left_with_their_lines(run: Conversion) -> set[str]:
    """cryptsetup's own hook takes the keys only of volumes that the initramfs is to open."""
    return {
        f"/cryptroot/keyfiles/{volume.name}.key"
        for volume in run.machine.crypttab
        if volume.source in run.origin.retired or "initramfs" not in volume.options
    }


def _boot_files(system: Installation, selection: Selection) -> Iterator[tuple[Path, str]]:
    """Those that are copied, each with the system's own name for it."""
    others = {*treated(selection.mounts, "keep"), *treated(selection.mounts, "skip")}
    left_out, top = {*selection.exclude, *selection.omitted, *others}, system.tree.path("/boot")
    for folder, folders, names in os.walk(top):
        place = str("/boot" / Path(folder).relative_to(top))
        folders[:] = (name for name in folders if f"{place}/{name}" not in left_out)
        yield from (
            (Path(folder, n), f"{place}/{n}") for n in names if f"{place}/{n}" not in left_out
        )

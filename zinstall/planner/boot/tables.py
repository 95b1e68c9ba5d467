"""fstab, crypttab and mdadm.conf: the old storage is commented out, and the new added."""

import re
from collections.abc import Callable, Container, Iterable, Mapping

from zinstall.model.job import Job
from zinstall.model.layout import LABEL_PREFIX, Layout, TargetDisk
from zinstall.model.origin import Origin
from zinstall.model.plan import Selection
from zinstall.model.tables import (
    FstabEntry,
    array_entry,
    array_lines,
    crypttab_entry,
    fields_of,
    fstab_entry,
    plain_uuid,
    unit_entry,
)
from zinstall.planner.source.device_names import as_source, with_stable_names
from zinstall.planner.source.old_storage import EFI_MOUNTS

MARK = "# replaced by zinstall: "
ARRAYS = "/etc/mdadm/mdadm.conf"
SWAP_NAME = f"{LABEL_PREFIX}swap"
_OWN_VOLUME = re.compile(rf"{LABEL_PREFIX}(swap|[0-9a-f]{{8}})")


def _edit_lines(text: str, edit: Callable[[str], str]) -> str:
    edited = "\n".join(map(edit, text.split("\n")))
    return edited if not edited or edited.endswith("\n") else edited + "\n"


def _retired(line: str) -> str:
    return MARK + line.lstrip("\ufeff")


def _staying(line: str, source: int, names: Mapping[str, str], defaults: list[str]) -> str:
    """With stable names, and with nofail if `defaults` fills the columns up to the options."""
    before = fields_of(line)
    fields = [with_stable_names(field, names) for field in before]
    if fields[source] != before[source]:
        fields[source] = as_source(fields[source])
    if defaults and not {"nofail", "noauto"} & set("".join(fields[3:4]).split(",")):
        fields += defaults[len(fields) :]
        fields[3] += ",nofail" if fields[3] else "nofail"
    return line if fields == before else f"{_retired(line)}\n{' '.join(fields)}"


def is_retired(entry: FstabEntry, origin: Origin, selection: Selection) -> bool:
    return _retirement(origin, selection)(entry)


def _retirement(origin: Origin, selection: Selection) -> Callable[[FstabEntry], bool]:
    spaces = {*origin.retired, *selection.swap_files}
    skipped = (m.target for m in selection.mounts if m.treatment == "skip" and not m.virtual)
    places = {*origin.copied_mounts, *EFI_MOUNTS, *skipped}
    return lambda e: e.source in spaces or (e.filesystem != "swap" and e.target in places)


def unit_is_retired(unit: str, origin: Origin, selection: Selection) -> bool:
    """The same question for a hand-written .mount or .swap unit."""
    return is_retired(unit_entry(unit), origin, selection)


def fstab_editor(origin: Origin, selection: Selection) -> Callable[[str], str]:
    goes = _retirement(origin, selection)
    dispensable, orphaned = set(selection.dispensable), set(selection.orphaned)

    def edit(line: str) -> str:
        entry = fstab_entry(line)
        if entry is None:
            return line
        if goes(entry):
            return _retired(line)
        may_lack = entry.source in dispensable or entry.target in orphaned
        return _staying(line, 0, selection.stable_names, ["", "", "", "defaults"] * may_lack)

    return edit


def rewrite_fstab(text: str, job: Job, selection: Selection) -> str:
    return with_own_mounts(_edit_lines(text, fstab_editor(job.origin, selection)), job.layout)


def _replacing(text: str, is_own: Callable[[str], bool], own_lines: Iterable[str]) -> str:
    others = "\n".join(line for line in text.split("\n") if not is_own(line))
    return _edit_lines(others, str) + "".join(f"{line}\n" for line in own_lines)


def mdadm_uuid(uuid: str) -> str:
    return ":".join(re.findall(".{1,8}", plain_uuid(uuid)))


def array_uuid(layout: Layout) -> str:
    assert layout.swap
    return mdadm_uuid(layout.swap.uuid)


def swap_source(layout: Layout) -> str | None:
    """What fstab calls the swap partition, however many disks are under it."""
    if layout.swap is None or layout.swap.kind != "partition":
        return None
    return f"/dev/mapper/{SWAP_NAME}" if layout.encrypted else f"UUID={layout.swap.uuid}"


def with_own_mounts(fstab: str, layout: Layout) -> str:
    def is_own(line: str) -> bool:
        entry = fstab_entry(line)
        return entry is not None and (entry.target == "/boot/efi" or entry.source == swap)

    swap, efi = swap_source(layout), layout.disks[0].partition("efi").guid
    options = "umask=0077,nofail,x-systemd.requires-mounts-for=/boot"
    own = [f"PARTUUID={efi} /boot/efi vfat {options} 0 1"]
    return _replacing(fstab, is_own, [*own, f"{swap} none swap nofail 0 0"] if swap else own)


def member_volumes(layout: Layout) -> list[str]:
    """crypttab's lines for the root pool. A member that is missing does not hold up the boot."""
    options = ["luks", *(["discard"] if "autotrim" in layout.root_pool.options else [])]
    if layout.initramfs == "dracut":
        options.append("x-initrd.attach")
    else:
        # cryptsetup's hook cannot find the devices under a ZFS root by itself.
        options.append("initramfs")
        if len(layout.disks) > 1:
            options.append("keyscript=decrypt_keyctl")  # asks once for all
    # The initramfs has opened them, so systemd has nothing to wait for.
    options.append("noauto")
    return [
        f"{disk.luks_name} UUID={disk.partition('rpool').guid} none {','.join(options)}"
        for disk in (layout.disks if layout.luks else ())
    ]


def with_own_volumes(
    crypttab: str, layout: Layout, members: tuple[TargetDisk, ...] | None = None
) -> str:
    def is_own(line: str) -> bool:
        entry = crypttab_entry(line)
        return entry is not None and _OWN_VOLUME.fullmatch(entry.name) is not None

    own = member_volumes(layout.but(disks=members or layout.disks))
    if swap_source(layout) and layout.encrypted:
        device = (
            f"/dev/disk/by-id/md-uuid-{array_uuid(layout)}"
            if len(layout.disks) > 1
            else f"PARTUUID={layout.disks[0].partition('swap').guid}"
        )
        options = "plain,swap,cipher=aes-xts-plain64,size=512,nofail"
        own.append(f"{SWAP_NAME} {device} /dev/urandom {options}")
    return _replacing(crypttab, is_own, own)


def _uuid_on(line: str) -> str | None:
    entry = array_entry(line.replace("\n", " "))
    return entry[1] if entry else None


def edited_array(line: str, retired: Container[str | None]) -> str:
    goes = _uuid_on(line) in retired
    return "\n".join(map(_retired, line.split("\n"))) if goes else line


def rewrite_arrays(text: str, layout: Layout, retired: Container[str | None] = ()) -> str:
    own = array_uuid(layout) if swap_source(layout) and len(layout.disks) > 1 else None
    others = (line for line in array_lines(text) if not own or _uuid_on(line) != plain_uuid(own))
    added = f"ARRAY /dev/md/{SWAP_NAME} UUID={own}\n" if own else ""
    return _edit_lines("\n".join(edited_array(line, retired) for line in others), str) + added


def crypttab_editor(origin: Origin, selection: Selection) -> Callable[[str], str]:
    def edit(line: str) -> str:
        entry = crypttab_entry(line)
        if entry is None:
            return line
        if entry.source in (*origin.retired, *selection.swap_files):
            return _retired(line)
        # No type is added: without one, it is told from the volume's signature.
        defaults = ["", "", "none", ""] * (entry.source in selection.dispensable)
        return _staying(line, 1, selection.stable_names, defaults)

    return edit


def rewrite_crypttab(text: str, job: Job, selection: Selection) -> str:
    return with_own_volumes(_edit_lines(text, crypttab_editor(job.origin, selection)), job.layout)

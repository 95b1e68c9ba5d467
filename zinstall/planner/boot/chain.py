"""Judges whether the tables by which a system mounts its filesystems fit its layout."""

from collections.abc import Iterator

from zinstall.model.job import Job
from zinstall.model.layout import Layout
from zinstall.model.plan import Selection
from zinstall.model.tables import fstab_entries
from zinstall.planner.boot.tables import is_retired


def fstab_faults(text: str, job: Job, selection: Selection) -> Iterator[str]:
    efi = f"PARTUUID={job.layout.disks[0].partition('efi').guid}"
    entries = fstab_entries(text)
    for entry in entries:
        if entry.source != efi and is_retired(entry, job.origin, selection):
            yield f"/etc/fstab still uses {entry.source} for {entry.target}."
    if not any(entry.source == efi for entry in entries):
        yield "/etc/fstab does not mount the new EFI partition."


def mount_cache_faults(text: str, layout: Layout) -> Iterator[str]:
    cached = {tuple(line.split("\t")[:2]) for line in text.split("\n")}
    for place, dataset in layout.mounted_datasets.items():
        if (dataset, place) not in cached:
            yield f"zfs-list.cache does not put {dataset} on {place}."

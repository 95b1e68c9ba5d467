"""The copy's fstab, crypttab, mdadm.conf and mount units, without the old storage."""

from steps.convert.run import Conversion
from zinstall.model.machine import Machine
from zinstall.model.origin import Origin
from zinstall.model.plan import Selection
from zinstall.planner.boot import tables
from zinstall.planner.source.device_names import can_shift, is_formatted_at_boot, with_stable_names
from zinstall.planner.source.old_storage import OldStorage


def replace_old_storage(run: Conversion) -> None:
    tree = run.target.tree
    origin, selection = _with_later_lines(run.machine, run.origin, run.private.selection)
    job = run.job.but(origin=origin)
    tree.write("/etc/fstab", tables.rewrite_fstab(tree.read("/etc/fstab"), job, selection))
    if crypttab := tables.rewrite_crypttab(tree.read("/etc/crypttab"), job, selection):
        tree.write("/etc/crypttab", crypttab)
    if arrays := tables.rewrite_arrays(tree.read(tables.ARRAYS), job.layout, origin.retired_arrays):
        tree.write(tables.ARRAYS, arrays)
    # A hand-written unit outranks the generated one, and would mount the old disk over the copy.
    for path in (f"/etc/systemd/system/{name}" for name in tree.names("/etc/systemd/system")):
        if not path.endswith((".mount", ".swap")):
            continue
        if tables.unit_is_retired(unit := tree.read(path), origin, selection):
            tree.write(f"{path}.replaced-by-zinstall", unit)
            tree.remove(path)
        elif (renamed := with_stable_names(unit, selection.stable_names)) != unit:
            tree.write(path, renamed)


def _with_later_lines(
    machine: Machine, origin: Origin, selection: Selection
) -> tuple[Origin, Selection]:
    """Kernel names that the plan did not see. Those that it saw may have shifted since."""
    storage = OldStorage(machine, selection.mounts)
    names = storage.stable_names | selection.stable_names
    retired = [*origin.retired]
    for volume in filter(is_formatted_at_boot, machine.crypttab):
        if can_shift(volume.source) and volume.source not in names:
            retired += [volume.source, f"/dev/mapper/{volume.name}"]
    return origin.but(retired=tuple(retired)), selection.but(stable_names=names)

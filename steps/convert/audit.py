from collections.abc import Iterable, Iterator

from steps.boot.audit import audit
from steps.boot.new_disks import chain_of
from steps.common.run import DiskNode
from steps.common.target import disabling_commands
from steps.convert.run import Conversion
from steps.convert.software import signing
from steps.convert.switch.set_up import record_set_up
from zinstall.engine.node import GoBack
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.finding import note, warning
from zinstall.model.job import Job
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.plan import Plan
from zinstall.planner.boot import chain
from zinstall.system.chroot import chroot_mounts
from zinstall.system.kernels import installed_kernels


class Audit(DiskNode[Conversion]):
    name = "audit"
    title = "Audit the boot chain"
    needs = ("boot",)

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return disabling_commands(plan)

    async def perform(self, run: Conversion) -> None:
        if run.set_up:
            return
        kernels = installed_kernels(run.target.tree)
        faults = [*_layout_faults(run)]
        async with chroot_mounts(run.host, TARGET_ROOT):
            found = await audit(await chain_of(run))
            if found and not faults and all(fault.part == "key" for fault in found):
                await signing.await_enrolment(run, found[0].kernel)
            faults += [fault.message for fault in found]
        if faults:
            await run.target.disable_loaders()
            raise Failure(
                "The new system would not boot, so its boot loaders were taken off again.\n"
                + "\n".join(faults)
            )
        findings = [
            note("audited", "Boot loader, kernel, initramfs, host id and mounts passed the audit.")
        ]
        if run.machine.checks_modules:
            findings.append(note("signed", "The ZFS module is signed by an enrolled key."))
        if lacking := [kernel.version for kernel in kernels if not kernel.has_zfs]:
            findings.append(
                warning(
                    "old-kernel",
                    f"Without a ZFS module, {', '.join(lacking)} will not boot.",
                    "Remove it, or install its headers.",
                )
            )
        await run.remember(findings, replacing=("old-kernel",))
        if run.origin.switches:
            await record_set_up(run)
            if run.request.switch:
                raise GoBack("copy")


def _layout_faults(run: Conversion) -> Iterator[str]:
    """What only a conversion knows to look for."""
    tree, layout = run.target.tree, run.layout
    yield from chain.fstab_faults(tree.read("/etc/fstab"), run.job, run.private.selection)
    caches = "".join(tree.read(f"/etc/zfs/zfs-list.cache/{pool.name}") for pool in layout.pools)
    yield from chain.mount_cache_faults(caches, layout)
    if not tree.exists("/usr/lib/systemd/system-generators/zfs-mount-generator"):
        yield "zfs-mount-generator is missing, so the datasets would mount out of order."
    if not tree.exists("/sbin/init"):
        yield "The copy has no /sbin/init."

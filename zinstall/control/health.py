"""The health of the pools and their disks, with what is known of the backups and the next boot."""

import asyncio
import contextlib
import os
from dataclasses import replace

from steps.backup.records import REPLICAS, read_list
from steps.common.system_record import known
from zinstall.engine.state import State
from zinstall.model.errors import Refused, Unreadable, UserError, explain_os_error
from zinstall.model.health import HealthReport
from zinstall.planner.backup.other_data import summaries
from zinstall.planner.room.old_system import disks_in_clear
from zinstall.planner.storage.identity import runs_on
from zinstall.probe.health import probe_health
from zinstall.probe.machine import probe_machine
from zinstall.probe.other_data import probe_storage_names
from zinstall.system.host import Host
from zinstall.system.lock import in_turn

AUDIT_SECONDS = 600


async def check_health(host: Host) -> HealthReport:
    report = await probe_health(host)
    if not any(pool.is_own for pool in report.pools):
        return report
    return await _with_boot(host, _with_backups(host, report))


def _with_backups(host: Host, report: HealthReport) -> HealthReport:
    try:
        listed = read_list(host.path(REPLICAS))
    except Unreadable as error:
        return report.but(backups_trouble=str(error))
    except Refused:  # only root may read it
        return report
    backups = tuple(summaries(probe_storage_names(host), listed.disks))
    return report.but(backups=backups, schedule=listed.schedule)


async def _with_boot(host: Host, report: HealthReport) -> HealthReport:
    """Reading from a stopped pool would hang, and an attachment is still changing the boot."""
    state = State(host)
    is_stopped = any(pool.is_stopped or pool.trouble for pool in report.pools)
    if os.geteuid() != 0 or is_stopped or state.worker_running:
        return report
    try:
        async with asyncio.timeout(AUDIT_SECONDS):
            return await _audited(state, report)
    except TimeoutError:
        return report.but(boot_trouble=f"The audit did not end in {AUDIT_SECONDS} s.")
    except UserError as error:
        return report.but(boot_trouble=str(error))
    except OSError as error:
        return report.but(boot_trouble=explain_os_error(error))


async def _audited(state: State, report: HealthReport) -> HealthReport:
    from steps.boot import running
    from steps.boot.audit import audit
    from steps.boot.guards import loader_versions
    from steps.boot.kernels import started_kernel
    from steps.boot.upgrades import upgrade_findings

    host, last = state.host, None
    with contextlib.suppress(Unreadable):  # the record will do
        last = state.load()
    if (system := known(host, last).system) is None:
        return report
    machine = await probe_machine(host, quick=True)
    if not runs_on(machine, system.layout) or not (disks := running.working_disks(machine, system)):
        return report
    layout = running.running_layout(machine, system)
    chain = running.running_chain(host, machine, system, disks)
    upgrades = await upgrade_findings(host, machine, layout)
    if all(finding.code != "unguarded" for finding in upgrades):
        chain = replace(chain, loader_versions=await loader_versions(chain.system))
    async with in_turn(state.runtime / "health.lock"):
        faults = (*await running.host_id_faults(host, machine, layout), *await audit(chain))
    return report.but(
        boot_faults=faults,
        kernels=tuple(kernel.version for kernel in machine.kernels),
        started_kernel="".join(kernel.version for kernel in started_kernel(chain)),
        upgrade_findings=tuple(upgrades),
        in_clear=disks_in_clear(machine, system, last),
    )

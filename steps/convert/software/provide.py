"""All that apt has to do or to promise before a disk is erased."""

from steps.convert.run import Conversion
from steps.convert.software import choice, compiling, in_copy, on_host
from steps.convert.software.source_apt import SourceApt, refusal, source_apt
from zinstall.model.finding import warning
from zinstall.model.job import Packages
from zinstall.planner import commands
from zinstall.planner.packages import SIGNING_TOOLS, for_present_kernels
from zinstall.system.apt import Apt, installed_packages
from zinstall.system.kernels import installed_kernels


def _wanted(run: Conversion) -> Packages:
    return for_present_kernels(run.job, run.machine)


async def _host_is_ready(run: Conversion) -> bool:
    """A rescue system forgets at a reboot what was installed in it."""
    wanted = _wanted(run).host
    return not wanted or set(wanted) <= (await installed_packages(run.host, wanted)).keys()


async def is_provided(run: Conversion) -> bool:
    return in_copy.is_fetched(run, _wanted(run)) and await _host_is_ready(run)


async def provide(run: Conversion) -> None:
    wanted, is_ready = _wanted(run), await _host_is_ready(run)
    if run.origin.rescue and not is_ready:
        await Apt(run.host).update()
        await run.host.runner.run(commands.finish_pending_packages(), ok=None)
        await run.execute(commands.install_packages(wanted.host))
    if run.origin.rescue or is_ready:
        wanted = wanted.but(host=())
    if not wanted.host and in_copy.is_fetched(run, wanted):
        if not wanted.target:
            _require_buildable(run)
        return
    if wanted.host:
        await on_host.finish_dpkg(run)
    async with source_apt(run) as source:
        chosen = await _choose(source, wanted)
        if chosen.host:
            await on_host.install(source, chosen.host)
        await in_copy.fetch(source, chosen)
    if chosen.new_kernel:
        message = f"The copy gets the current kernel, {chosen.new_kernel}, and will start that."
        advice = "The headers that ZFS needs for later upgrades come only with it."
        await run.remember([warning("new-kernel", message, advice)])


def _require_buildable(run: Conversion) -> None:
    """Where nothing is to be installed, and only the compile is left."""
    tree = run.source.tree
    for kernel in (kernel for kernel in installed_kernels(tree)[-1:] if not kernel.has_zfs):
        if why := compiling.build_obstacle(tree, tree, kernel.version):
            advice = "Install a newer zfs-dkms in that system, or remove that kernel."
            raise refusal(run, f"{why} {advice}", f"apt-get purge linux-image-{kernel.version}")
        compiling.require_memory(run)


async def _choose(source: SourceApt, wanted: Packages) -> choice.Choice:
    """Whatever would refuse does so before anyone has to reboot or to wait for a compile."""
    run = source.run
    if not choice.compiles_here(source, wanted):
        if (chosen := await choice.choose(source, wanted)).compiles_in_copy:
            compiling.require_memory(run)
        return chosen
    compiling.require_memory(run)
    on_host.require_build_room(run)
    kernel = await on_host.kernel_to_start(source, wanted)
    for_this_boot = None if kernel else await choice.choose(source, wanted)
    if tools := [name for name in wanted.host if name in SIGNING_TOOLS]:
        await on_host.install(source, tools)
    await on_host.await_reboot(run, kernel)
    assert for_this_boot
    return for_this_boot

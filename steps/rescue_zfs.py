"""Getting ZFS into a Debian live system, or a provider's rescue system, that has none."""

from steps.convert.software import compiling
from zinstall.model.command import command
from zinstall.model.errors import Failure, Refused
from zinstall.model.progress import Progress, Report
from zinstall.model.text import size_text
from zinstall.planner import commands
from zinstall.planner.kernel_packages import headers_of
from zinstall.probe.machine import probe_distribution
from zinstall.system import secure_boot, zfs
from zinstall.system.apt import Apt
from zinstall.system.apt_sources import try_contrib, with_contrib
from zinstall.system.host import Host
from zinstall.system.tree import Tree

_USE_THE_STICK = "A stick that `zinstall rescue-image` makes on another machine has ZFS ready."
_TOOLS = {"sgdisk": "gdisk", "mkfs.vfat": "dosfstools", "rsync": "rsync"}


async def get_zfs(host: Host, report: Report) -> None:
    """Safe to repeat. It changes only the running system."""
    tree, kernel = Tree(host.root), host.read("/proc/sys/kernel/osrelease").strip()
    compiles = not await zfs.module_version(host)
    _require_fitness(host, compiles)
    report(Progress(activity="Renewing apt's lists of packages"))
    apt = Apt(host)
    trouble = await apt.update()
    if edited := with_contrib(tree, await apt.sources()):
        trouble, _ = await try_contrib(apt, tree, edited)
    wanted = ["zfsutils-linux", *["zfs-dkms"] * compiles]
    wanted += [headers_of(kernel)] * (compiles and not tree.exists(f"/lib/modules/{kernel}/build"))
    wanted += [package for program, package in _TOOLS.items() if not host.has_program(program)]
    if absent := [
        name for name, known in (await apt.versions(*wanted)).items() if not known.candidate
    ]:
        cause = (
            f"apt could not renew its lists. Check the network.\n{trouble}\n"
            if trouble
            else "ZFS is in Debian's contrib section, and is compiled with the headers of the "
            "running kernel, which leave the archive after some months. "
        )
        raise Refused(f"apt has no {' or '.join(absent)}. {cause}{_USE_THE_STICK}")
    async with compiling.watching(report, tree):
        await host.runner.run(commands.finish_pending_packages(), ok=None)
        await host.runner.run(compiling.within_memory(host, commands.install_packages(wanted)))
        if not await zfs.module_version(host):
            if why := compiling.build_obstacle(tree, tree, kernel):
                raise Failure(f"{why} {_USE_THE_STICK}")
            await host.runner.run(compiling.within_memory(host, commands.build_zfs(kernel)))
    await host.runner.run(command("modprobe", "zfs"))
    await zfs.require_answer(host)


def _require_fitness(host: Host, compiles: bool) -> None:
    system = probe_distribution(Tree(host.root))
    if not host.has_program("apt-get") or "debian" not in (system.id, *system.like):
        raise Refused(f"zinstall cannot install ZFS in {system.name}. {_USE_THE_STICK}")
    if not compiles:
        return
    if secure_boot.checks_modules(host):
        raise Refused(
            "Under Secure Boot, a module that is compiled here would not load, and enrolling its "
            f"key takes a reboot, which this system does not survive. {_USE_THE_STICK}"
        )
    # The compiler and its output lie in memory too.
    needed, spare = 3 * compiling.MEMORY_PER_JOB, compiling.spare_memory(host)
    if spare is not None and spare < needed:
        raise Refused(
            f"Compiling ZFS in a rescue system needs {size_text(needed)} of memory, and "
            f"{size_text(spare)} is free. {_USE_THE_STICK}"
        )

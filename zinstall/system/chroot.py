import contextlib
from collections.abc import AsyncIterator

from zinstall.system.host import Host
from zinstall.system.mounts import mounted
from zinstall.system.tree import Tree


@contextlib.asynccontextmanager
async def chroot_mounts(host: Host, root: str) -> AsyncIterator[None]:
    """Give the system under `root` what its own tools expect to find mounted."""
    tree = Tree(host.path(root))

    def inside(folder: str) -> str:
        return f"{root}/{tree.make_folder(folder).relative_to(tree.root)}"

    async with contextlib.AsyncExitStack() as stack:
        # A /run of its own keeps programs from reaching the running systemd. None of the binds
        # is recursive, so unmounting cannot spread to the host, and efivars stays out of reach.
        for source, folder, options in (
            ("proc", "/proc", ("-t", "proc")),
            ("sysfs", "/sys", ("-t", "sysfs")),
            ("/dev", "/dev", ("--bind", "--make-slave")),
            ("/dev/pts", "/dev/pts", ("--bind", "--make-slave")),
            ("tmpfs", "/run", ("-t", "tmpfs", "-o", "mode=755")),
            ("/run/udev", "/run/udev", ("--bind", "--make-slave", "-o", "ro")),
        ):
            if not source.startswith("/") or host.path(source).is_dir():
                await stack.enter_async_context(mounted(host, source, inside(folder), *options))
        yield

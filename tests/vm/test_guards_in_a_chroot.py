"""The kernel guard among each release's own GRUB, DKMS, initramfs-tools and apt. No guest boots."""

import subprocess

import pytest

from steps.boot import initramfs
from steps.boot.guards import guard_files, write_files
from tests.lab import host
from tests.lab.base import base_tree, in_tree, kernel_version
from tests.support.machines import debian, plan_for
from zinstall.planner import commands
from zinstall.planner.boot.menu import first_kernel
from zinstall.system.tree import Tree

pytestmark = pytest.mark.vm
# A chroot has no disk to probe, and is taken for a container, where GRUB's kernel hook rests.
STAND_INS = {
    "/usr/sbin/grub-probe": '#!/bin/sh\ncase "$*" in *=device*) echo /dev/null ;; esac\n',
    "/usr/bin/grub-mkrelpath": '#!/bin/sh\necho "$1"\n',
    "/usr/bin/systemd-detect-virt": "#!/bin/sh\nexit 1\n",
    "/etc/initramfs-tools/conf.d/zzz-quick": "MODULES=list\nCOMPRESSLEVEL=1\n",
}
SET_UP = """
    mkdir -p /boot/grub; zgenhostid -f
    dpkg --install /spare/zfs-initramfs_*.deb
    update-grub
"""
# The same kernel under a later number, as a package without headers.
PACK_KERNEL = """
    mkdir -p /tmp/$2; cd /tmp/$2; mkdir -p DEBIAN boot usr/lib/modules/$2/kernel
    cp /boot/vmlinuz-$1 boot/vmlinuz-$2; cp /boot/config-$1 boot/config-$2
    cp /usr/lib/modules/$1/modules.[bo]* usr/lib/modules/$2
    sed "s/^version=.*/version=$2/" /var/lib/dpkg/info/linux-image-$1.postinst >DEBIAN/postinst
    chmod +x DEBIAN/postinst
    printf '%s\\n' "Package: linux-image-$2" "Version: ${2%-*}" "Architecture: amd64" \\
        "Maintainer: lab" "Description: kernel" >DEBIAN/control
    dpkg-deb --build -Znone . /tmp/$2.deb
"""
RUN_HOOKS = "run-parts --exit-on-error --arg=$1 --arg=/boot/vmlinuz-$1 /etc/kernel/postinst.d"


@pytest.fixture(params=["bookworm", "trixie"])
def tree(request, folder):
    host.run("cp", "-a", "--reflink=auto", base_tree(request.param), made := folder / "tree")
    layout = plan_for(debian()).layout
    write_files(Tree(made), guard_files(layout) | STAND_INS)
    initramfs.configure(Tree(made), layout)
    yield made
    host.run("rm", "-rf", "--one-file-system", made)


def run(tree, script, *arguments):
    try:
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return in_tree(tree, "sh", "-ec", script, "sh", *arguments, **output).stdout
    except subprocess.CalledProcessError as error:
        raise AssertionError(f"{script}\n{error.stdout}") from None


def started(tree):
    return first_kernel((tree / "boot/grub/grub.cfg").read_text())


def test_guards_in_a_chroot(tree):
    good = kernel_version(tree)
    image, mend = tree / f"boot/initrd.img-{good}", f"zinstall-kernels mend {good}"
    run(tree, SET_UP)
    assert run(tree, "zinstall-kernels report") == ""
    assert "init-premount/zinstall-wait" in run(tree, "lsinitramfs /boot/initrd.img-$1", good)

    for version in ("9.1.0-amd64", "9.2.0-amd64"):
        run(tree, PACK_KERNEL, good, version)
    # A conversion builds the images itself, once their settings are right.
    run(tree, '"$@"', *commands.install_in_copy(["/tmp/9.1.0-amd64.deb"]).argv)
    assert not (tree / "boot/initrd.img-9.1.0-amd64").exists()
    assert "zinstall-kernels mend 9.1.0-amd64" in run(tree, RUN_HOOKS, "9.1.0-amd64")
    said = run(tree, "apt-get install -y /tmp/9.2.0-amd64.deb; apt-mark auto linux-image-9.*")
    assert ("zinstall-kernels mend 9.2.0-amd64" in said, started(tree)) == (True, good)
    assert "9.2.0-amd64 has no working ZFS module" in run(tree, "run-parts /etc/update-motd.d")
    autoremove = "apt-get --simulate autoremove"
    run(tree, "dpkg -r linux-image-amd64 linux-headers-amd64; apt-mark auto linux-image-$1", good)
    assert f"Remv linux-image-{good}" not in run(tree, autoremove)
    unprotected = run(tree, f"rm /etc/apt/apt.conf.d/90zinstall-kernel; {autoremove}")
    assert f"Remv linux-image-{good}" in unprotected

    # What an upgrade of zfs-dkms does when its build fails.
    before = image.read_bytes()
    lose = "mv /lib/modules/$1/updates /tmp; depmod $1; update-initramfs -u -k $1"
    assert mend in run(tree, lose, good)
    assert (image.read_bytes() == before, started(tree)) == (True, good)
    regain = "mv /tmp/updates /lib/modules/$1; find /lib/modules/$1/updates -exec touch {} +"
    said = run(tree, f"{regain}; depmod $1; run-parts --arg=$1 /etc/kernel/header_postinst.d", good)
    assert (image.read_bytes() == before, mend in said) == (False, False)

    run(tree, "truncate --size=-1M /boot/initrd.img-$1", good)
    assert "No kernel can start" in run(tree, "! zinstall-kernels report")
    assert f"The kernel {good} works" in run(tree, mend)


@pytest.mark.parametrize("tree", ["trixie"], indirect=True)
def test_guards_with_dracut_in_a_chroot(tree):
    good, layout = kernel_version(tree), plan_for(debian()).layout.but(initramfs="dracut")
    initramfs.configure(Tree(tree), layout)
    install = "apt-get install -y --no-install-recommends zfs-dracut"
    run(tree, f"mkdir /boot/grub; zgenhostid -f; apt-get update; {install}; update-grub")
    assert (run(tree, "zinstall-kernels report"), started(tree)) == ("", good)
    listing = run(tree, "lsinitrd /boot/initrd.img-$1", good)
    assert all(f"bin/{name}\n" in listing for name in ("zinstall-wait", "blkid", "sleep"))
    said = run(tree, "echo >/boot/initrd.img-$1; zinstall-kernels settle", good)
    assert "the last one is back" in said

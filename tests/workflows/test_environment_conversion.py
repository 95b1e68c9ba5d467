"""A conversion with boot environments, on the pretend computer."""

import os

from tests.support.fakes.computer import write_files
from zinstall.model.environments import Start
from zinstall.planner.environments import places
from zinstall.system.tree import Tree

WANTED = {"upkeep": {"boot_environments": True}}
HOOKS = (
    places.SCRIPT,
    places.BEFORE_APT,
    places.START,
    "/etc/apt/apt.conf.d/90zinstall-states",
    "/etc/grub.d/42_zinstall",
    "/etc/initramfs-tools/scripts/local-premount/zinstall-clone-root",
)


def present(root):
    return tuple(filter(Tree(root).exists, HOOKS))


async def test_the_copy_gets_them_and_the_old_system_does_not(computer, control):
    end = await control.convert(**WANTED)
    assert end.outcome == "done", end.text
    copy = Tree(computer.copy_of(""))
    assert (present(copy.root), present(computer.root), present(computer.source)) == (HOOKS, (), ())
    assert places.parse_start(copy.read(places.START)) == Start(start="debian")
    assert os.access(copy.path(places.SCRIPT), os.X_OK)
    assert computer.pools["bpool"].datasets["bpool/grub"] == "/boot/grub"
    assert computer.pools["rpool"].datasets["rpool/zinstall-state"] == "/var/lib/zinstall"
    assert computer.on_efi(places.BOOT_COUNT[1:]).stat().st_size == 1024
    assert "ROOT/debian" not in copy.read("/etc/default/grub.d/zz-zinstall.cfg")
    assert computer.count("grub-fstest", "/grub@/grub.cfg")


async def test_without_the_answer_there_are_none(computer, control):
    assert (await control.convert()).outcome == "done"
    assert present(computer.copy_of("")) == ()
    assert "bpool/grub" not in computer.pools["bpool"].datasets


async def test_only_data_folders_that_hold_something_get_datasets(computer, control):
    for system in (computer.root, computer.source):
        write_files(system, {"var/lib/mysql/ibdata1": "rows"})
        (system / "var/lib/postgresql").mkdir()
    assert (await control.convert()).outcome == "done"
    mounted = control.state.load().layout.mounted_datasets
    assert ("/var/lib/mysql" in mounted, "/var/lib/postgresql" in mounted) == (True, False)
    assert computer.copy_of("var/lib/mysql/ibdata1").read_text() == "rows"


async def test_a_data_folder_on_a_server_is_not_looked_into(computer, control):
    write_files(computer.root, {"srv/film": "", "var/www/index.html": ""})
    computer.other_mounts.append("9 1 0:50 / /srv rw - nfs4 server:/srv rw")
    computer.publish()
    assert (await control.probe()).workloads == {"/var/www": "web sites"}

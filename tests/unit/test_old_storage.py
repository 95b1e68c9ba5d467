"""fstab, crypttab, mdadm.conf and the kernel line agree on what goes and what stays."""

import json
import subprocess

import pytest
from click.testing import CliRunner

from tests.support.fakes.computer import write_files
from tests.support.machines import (
    codes,
    debian,
    disk,
    found,
    levels,
    mount,
    part,
    plan_for,
    treatments,
    vault,
)
from zinstall.cli.plan import plan as plan_command
from zinstall.model.kernel_line import storage_arguments
from zinstall.model.machine import Machine, Pool, Session, Zfs
from zinstall.model.tables import crypttab_entries, fstab_entries, unit_entry
from zinstall.planner.boot import bootfiles, chain, tables
from zinstall.planner.boot.changes import change_lines
from zinstall.planner.boot.tables import MARK
from zinstall.probe.filesystems import probe_arrays, probe_swaps
from zinstall.system.host import Host
from zinstall.system.tree import Tree

OLD, DATA = "0a0a0a0a-1111-4111-8111-111111111111", "0b0b0b0b-2222-4222-8222-222222222222"
ODD_SPACES = ["\u00a0", "\u3000", "\u2028", "\x85", "\x0c", "\x1c"]


def active_lines(fstab, crypttab, *spares, source=None, **fields):
    """What is left of the two tables, without zinstall's own lines."""
    spares = (disk("/dev/sdb"), *spares)
    machine = debian(*spares, fstab=fstab, crypttab=crypttab_entries(crypttab), **fields)
    plan = plan_for(machine, source=source or {})
    text = tables.rewrite_fstab(fstab, plan.job, plan.selection)
    text += tables.rewrite_crypttab(crypttab, plan.job, plan.selection)
    return [line for line in text.split("\n")[:-1] if not line.startswith((MARK, "PARTUUID="))]


@pytest.mark.parametrize("signature", ["BitLocker", "crypto_LUKS", "cs_fvault2", None])
@pytest.mark.parametrize(
    ("rest", "amended"),
    [("", " none nofail"), (" /k", " /k nofail"), (" /k tcrypt", " /k tcrypt,nofail")],
)
def test_a_locked_volume_of_any_type_gains_only_nofail(signature, rest, amended):
    lines = active_lines(
        "/dev/mapper/win /win ntfs ro 0 0\n",
        f"win /dev/sda3{rest}\n",
        own=[part("/dev/sda3", signature)],
    )
    assert lines == ["/dev/mapper/win /win ntfs ro,nofail 0 0", f"win UUID=uuid-sda3{amended}"]


def test_a_locked_volume_that_is_skipped_goes_from_both_tables():
    tables_now = ("/dev/mapper/win /win ntfs\n", "win /dev/sda3\n")
    own, source = [part("/dev/sda3", "BitLocker")], {"mounts": {"/win": "skip"}}
    assert active_lines(*tables_now, own=own, source=source) == []


@pytest.mark.parametrize("options", ["swap,cipher=aes-xts-plain64", "luks"])
def test_the_file_under_encrypted_swap_is_a_swap_file(options):
    fstab, crypttab = "/dev/mapper/sw none swap sw\n", f"sw /var/sw.img /k {options}\n"
    assert active_lines(fstab, crypttab) == []
    plan = plan_for(debian(fstab=fstab, crypttab=crypttab_entries(crypttab)))
    assert plan.selection.swap_files == ("/var/sw.img",)
    assert levels(plan, "swap-file") == ["note"]
    assert "sw.img" not in plan.layout.model_dump_json()  # which is put on the EFI partition


@pytest.mark.parametrize(("source", "more"), [({}, ""), ({"mounts": {"/data": "keep"}}, ",nofail")])
def test_files_that_are_mounted_follow_the_filesystem_that_they_are_on(source, more):
    fstab = "/dev/sda3 /data ext4 rw\n/data/a.iso /a auto loop\n/dev/mapper/b /b ext4 rw\n"
    lines = active_lines(
        fstab,
        "b /data/b.img none luks\n",
        own=[part("/dev/sda3", "ext4")],
        mounts=[mount("/data", "/dev/sda3")],
        source=source,
    )
    assert lines[-3:] == [
        f"/data/a.iso /a auto loop{more}",
        f"/dev/mapper/b /b ext4 rw{more}",
        f"b /data/b.img none luks{more}",
    ]


def test_a_mount_inside_one_on_the_old_disk_cannot_stop_the_boot():
    lines = active_lines(
        "/dev/sda3 /win ntfs rw\n/dev/sdc1 /win/more ext4 rw\n",
        "",
        disk("/dev/sdc", part("/dev/sdc1", "ext4")),
        own=[part("/dev/sda3", "ntfs")],
    )
    assert lines == [
        "UUID=uuid-sda3 /win ntfs rw,nofail",
        "UUID=uuid-sdc1 /win/more ext4 rw,nofail",
    ]


def test_a_bind_mount_of_copied_files_does_not_keep_their_old_volume():
    lines = active_lines(
        "/dev/mapper/home /home ext4\n/home/www /srv/www none bind\n",
        "home /dev/sda3\n",
        own=[vault("/dev/sda3", "home", "/home", "/srv/www")],
        mounts=[
            mount("/home", "/dev/mapper/home"),
            mount("/srv/www", "/dev/mapper/home", subtree="/www"),
        ],
    )
    assert lines == ["/home/www /srv/www none bind"]


def test_the_volume_under_a_data_pool_on_the_old_disk_stays():
    own = [vault("/dev/sda3", "tank", filesystem="zfs_member")]
    zfs = Zfs(loaded=True, imported=(Pool(name="tank", guid="uuid-tank"),))
    assert active_lines("", "tank /dev/sda3\n", own=own, zfs=zfs) == [
        "tank UUID=uuid-sda3 none nofail"
    ]


def test_swap_that_stays_keeps_the_volume_that_it_shares_with_a_copied_filesystem():
    volumes = [
        part(f"/dev/mapper/vg-{name}", filesystem, kind="lvm")
        for name, filesystem in (("home", "ext4"), ("swap", "swap"))
    ]
    opened = part("/dev/mapper/pv", "LVM2_member", kind="crypt", children=tuple(volumes))
    lines = active_lines(
        "/dev/mapper/vg-home /home ext4\n/dev/mapper/vg-swap none swap\n",
        "pv /dev/sdc1\n",
        disk("/dev/sdc", part("/dev/sdc1", "crypto_LUKS", children=(opened,))),
        mounts=[mount("/home", "/dev/mapper/vg-home")],
        source={"mounts": {"/home": "copy"}},
    )
    assert lines == ["/dev/mapper/vg-swap none swap", "pv UUID=uuid-sdc1"]


def test_arrays_go_with_what_is_on_them():
    def member(number, filesystem):
        array = part(f"/dev/md{number}", filesystem, kind="raid1")
        uuid = str(number) * 32
        return part(f"/dev/sda{number}", "linux_raid_member", uuid=uuid, children=(array,))

    kinds = ("ext4", "vfat", "swap", "ntfs", "ext4")
    machine = debian().but(
        disks=(disk("/dev/sda", *map(member, range(5), kinds)), disk("/dev/sdb")),
        mounts=(mount("/", "/dev/md0"), mount("/efi", "/dev/md1", "vfat")),
        fstab=fstab_entries("/dev/md2 none swap\n/dev/md3 /win ntfs"),
    )
    lines = [f"ARRAY /dev/md{n} UUID={':'.join([str(n) * 8] * 4)}" for n in range(5)]
    plan = plan_for(machine.but(arrays=tuple(lines)))
    rewritten = tables.rewrite_arrays(
        "\n".join(lines), plan.layout, plan.job.origin.retired_arrays
    ).split("\n")
    assert rewritten == [*(MARK + line for line in lines[:3]), *lines[3:], ""]
    assert [c.before for c in plan.changes if c.file == tables.ARRAYS] == lines[:3]


def with_two_volumes(arguments, **fields):
    """The root in LUKS, and a data disk with LVM in LUKS."""
    volume = part("/dev/mapper/big--vg-data", "ext4", kind="lvm")
    opened = part("/dev/mapper/data", "LVM2_member", kind="crypt", children=(volume,))
    return debian(**fields).but(
        disks=(
            disk("/dev/sda", vault("/dev/sda2", "root", "/").but(uuid=OLD)),
            disk("/dev/sdb"),
            disk("/dev/sdc", part("/dev/sdc1", "crypto_LUKS", uuid=DATA, children=(opened,))),
        ),
        mounts=(mount("/", "/dev/mapper/root"), mount("/data", volume.path)),
        fstab=(),
        kernel_arguments=storage_arguments(arguments),
    )


def kernel_line(settings, drop_in):
    script = f'{settings}\n{drop_in}echo "$GRUB_CMDLINE_LINUX"'
    done = subprocess.run(["sh", "-e"], input=script, text=True, capture_output=True, check=True)
    return done.stdout.split()


@pytest.mark.parametrize(
    ("going", "staying"),
    [
        (f"luks.name={OLD}=root luks.options={OLD}=discard luks.key=/k", "quiet"),
        (f"rd.luks.uuid=luks-{OLD} luks.uuid={OLD.upper()} luks.data={OLD}=/dev/sda2", ""),
        (f"rd.luks.uuid={OLD}", f"rd.luks.uuid=luks-{DATA[:8]} rd.luks.options=discard"),
        (f"luks.key={OLD}=/a", f"luks.name={DATA}=data luks.key={DATA}=/b"),
        ("rd.lvm.lv=big-vg/dat rd.lvm.vg=big", "rd.lvm.lv=big-vg/data rd.lvm.vg=big-vg"),
        ("rd.md.uuid=1:2 mount.usr=/dev/sda5\tresume=/a\tresume_offset=7", "nfsroot=a rd.md=0"),
        ("rd.luks.uuid=$FROM_ELSEWHERE", "xluks.uuid=1"),
    ],
)
def test_kernel_arguments_go_by_the_device_that_they_name(going, staying):
    settings = f'FROM_ELSEWHERE={OLD}\nGRUB_CMDLINE_LINUX="{going} {staying}" # resume=/old'
    plan = plan_for(with_two_volumes(settings))
    drop_in = bootfiles.grub_defaults(plan.layout, plan.job.origin, settings)
    assert kernel_line(settings, drop_in) == [*staying.split(), "root=ZFS=rpool/ROOT/debian"]
    shown = [c.before for c in plan.changes if c.file == "the kernel line" and c.before]
    assert shown == going.split()
    assert codes(plan, "blocker") == []


def test_an_argument_that_is_added_after_the_conversion_outlives_an_attach():
    job, old = plan_for(debian()).job, f'GRUB_CMDLINE_LINUX="luks.uuid={OLD}"'
    now = f'GRUB_CMDLINE_LINUX="luks.uuid={OLD} luks.uuid={DATA}"'
    earlier = bootfiles.grub_defaults(job.layout, job.origin, old)
    drop_in = bootfiles.grub_defaults(job.layout, job.origin, now, earlier)
    assert kernel_line(now, drop_in) == [f"luks.uuid={DATA}", "root=ZFS=rpool/ROOT/debian"]


@pytest.mark.parametrize(
    ("argument", "swap", "refused"),
    [
        (f"luks.uuid={DATA}", "partition", True),
        ("luks.crypttab=no", "partition", True),
        (f"luks.uuid={DATA}", "zram", False),
        (f"rd.luks.uuid={DATA}", "partition", False),
        (f"luks.uuid={OLD}", "partition", False),
    ],
)
def test_an_argument_that_would_keep_the_new_volumes_closed_is_refused(argument, swap, refused):
    answers = {"pool": {"encryption": "native"}, "swap": {"kind": swap, "size": "1G"}}
    plan = plan_for(with_two_volumes(argument), **answers)
    assert levels(plan, "kernel-line") == ["blocker"] * refused


@pytest.mark.parametrize(("crypttab", "refused"), [("", True), (f"win UUID={DATA}", False)])
def test_the_kernel_line_never_waits_for_the_old_disk(crypttab, refused):
    machine = debian(
        own=[vault("/dev/sda3", "win", "/win").but(uuid=DATA)],
        fstab="/dev/mapper/win /win ntfs",
        crypttab=crypttab_entries(crypttab),
        kernel_arguments=(f"luks.name={DATA}=win",),
    )
    plan = plan_for(machine)
    assert levels(plan, "kernel-line") == ["blocker"] * refused
    assert (f"  - luks.name={DATA}=win" in change_lines(plan.changes)) != refused


def test_the_plan_shows_each_changed_line(tmp_path):
    machine = debian(
        own=[part("/dev/sda3", "BitLocker")],
        fstab="/dev/mapper/win /my\\040files ntfs ro\ntmpfs /tmp tmpfs rw\n",
        crypttab=crypttab_entries("win /dev/sda3"),
        units={"/etc/systemd/system/-.mount": unit_entry("What=/dev/sda2\nWhere=/")},
        kernel_arguments=("resume=/dev/sda9",),
    )
    answers = 'version = 1\n[target]\ndisks = ["/dev/sdb"]\n'
    write_files(tmp_path, {"m.json": machine.model_dump_json(), "a.toml": answers})
    words = ["--config", f"{tmp_path}/a.toml", "--machine", f"{tmp_path}/m.json"]
    text = CliRunner().invoke(plan_command, words).output
    shown = text.partition("Changes in the copy\n")[2].partition("\n\n")[0].split("\n")
    assert [line for line in shown if "PARTUUID" not in line] == [
        "  /etc/fstab",
        "    - UUID=uuid-sda2 / ext4 defaults",
        "    - UUID=uuid-sda1 /boot/efi vfat defaults",
        "    - /dev/mapper/win /my\\040files ntfs ro",
        "    + /dev/mapper/win /my\\040files ntfs ro,nofail",
        "  /etc/crypttab",
        "    - win /dev/sda3 none",
        "    + win UUID=uuid-sda3 none nofail",
        "  /etc/systemd/system/-.mount",
        "    - /dev/sda2 / auto",
        "  the kernel line",
        "    - resume=/dev/sda9",
        "    + root=ZFS=rpool/ROOT/debian",
    ]
    changes = json.loads(CliRunner().invoke(plan_command, [*words, "--json"]).output)["changes"]
    assert changes[3]["after"].startswith("PARTUUID=")
    assert changes[4] == {
        "file": "/etc/crypttab",
        "before": "win /dev/sda3 none",
        "after": "win UUID=uuid-sda3 none nofail",
    }


@pytest.mark.parametrize("space", ODD_SPACES)
def test_only_blanks_and_tabs_part_the_columns(space, tmp_path):
    place = f"/srv/a{space}b{space}"
    lines = active_lines(f"/dev/sda3 {place} ntfs\n", "", own=[part("/dev/sda3", "ntfs")])
    assert lines == [f"UUID=uuid-sda3 {place} ntfs defaults,nofail"]
    assert unit_entry(f"What=/dev/sda3\nWhere={place} \r\n").target == place
    files = {
        "proc/swaps": f"Filename Type Size Used Priority\n{place}  file\t\t4\t0\t-2\n",
        "etc/mdadm/mdadm.conf": f"# a{space}ARRAY UUID=1\nARRAY /dev/md/a{space}b\n\tUUID=2\n",
    }
    write_files(tmp_path, files)
    assert [(s.path, s.size) for s in probe_swaps(Host(root=tmp_path))] == [(place, 4096)]
    assert probe_arrays(Tree(tmp_path)) == (f"ARRAY /dev/md/a{space}b UUID=2",)
    layout = plan_for(debian()).layout
    layout = layout.but(datasets=(layout.datasets[0].but(name="rpool/a", mountpoint=place),))
    cache = bootfiles.mount_cache(f"rpool/a\t/alt{place}\ton\n", "/alt")
    assert cache == f"rpool/a\t{place}\ton\n"
    assert list(chain.mount_cache_faults(cache, layout)) == []


@pytest.mark.parametrize("is_root", [True, False])
@pytest.mark.parametrize(
    "probe", ["mounts", "disks", "kernels", "packages", "fstab", "zfs", "folders", "swaps"]
)
def test_a_failed_probe_is_named_and_nothing_is_guessed_from_it(probe, is_root):
    nothing = {probe: getattr(Machine(), probe), "unknown": {probe: "Input/output error"}}
    plan = plan_for(debian().but(session=Session(is_root=is_root), **nothing))
    level, text = found(plan, "probe-failed")[0]
    assert f"{probe} could not be read: Input/output error." in text
    if is_root or probe in ("mounts", "disks"):
        assert (level, len(plan.findings), plan.layout) == ("blocker", 1, None)


def test_a_machine_without_a_root_mount_is_refused():
    assert codes(plan_for(debian().but(mounts=())), "blocker") == ["no-root"]


@pytest.mark.parametrize(
    ("source", "level"),
    [
        ({}, "blocker"),
        ({"mounts": {"/srv/data": "skip"}}, "warning"),
        ({"exclude": ["/srv/data"]}, "warning"),
    ],
)
def test_a_filesystem_that_a_later_mount_hides_is_not_called_copied(source, level):
    machine = debian(
        own=[part("/dev/sda3", "ext4"), part("/dev/sda4", "ext4")],
        mounts=[mount("/srv/data", "/dev/sda3", covered=True), mount("/srv", "/dev/sda4")],
    )
    plan = plan_for(machine, source=source)
    assert (treatments(plan)["/srv"], treatments(plan)["/srv/data"]) == ("copy", "skip")
    assert levels(plan, "covered") == [level]
    assert len(codes(plan, "blocker")) == (level == "blocker")
    assert machine.mount_at("/srv/data") is None


def test_a_hidden_filesystem_is_copied_from_where_it_still_shows():
    views = [mount("/srv/data", "/dev/sda3", covered=True), mount("/data", "/dev/sda3")]
    plan = plan_for(debian(own=[part("/dev/sda3", "ext4")], mounts=views))
    assert (treatments(plan)["/data"], codes(plan, "blocker")) == ("copy", [])

"""`probe`, the plan and the bundle carry only what is known to be harmless."""

import json

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import assets
from tests.support.fakes.computer import write_files
from tests.support.machines import debian, disk, mount, part, plan_for, plan_onto_all, vault
from zinstall.cli import cli
from zinstall.control.bug_report.bundle import gather
from zinstall.control.documents import load_machine
from zinstall.engine.events import EventWriter
from zinstall.model.event import Event
from zinstall.model.machine import BootSetup, Machine
from zinstall.model.tables import FstabEntry, crypttab_entries

ROOT = "UUID=old-root / ext4 errors=remount-ro 0 1\n"
SHARES = """\
curlftpfs#ftp.example.org /mnt/a fuse user=me:{0},allow_other 0 0
me:{0}@ftp.example.org /mnt/b fuse.curlftpfs defaults 0 0
remote: /mnt/c rclone rw,sftp_pass={0},s3_secret_access_key={0} 0 0
/srv/vault /mnt/d fuse.gocryptfs masterkey={0} 0 0
//me:{0}@nas/files /mnt/e cifs password=open,{0},hash={0},noauto 0 0
https://dav.example.org/{0}/ /mnt/f davfs {0}
curlftpfs#me:my {0}@host /mnt/g fuse
/usr/bin/tool#{0} /mnt/h fuse data={0}
"""
VOLUMES = """\
one UUID=1234 {0} luks,keyscript=/bin/echo
two UUID=5678 /{0} luks,keyscript=/usr/local/bin/decode
three UUID=9abc none pkcs11-uri=pkcs11:pin-value={0},veracrypt-pim={0}
"""
KERNEL_LINE = "root=iscsi:me:{0}@host rootflags=password={0} rd.luks.options=pin={0} cryptkey={0}"


@pytest.fixture
def probed(control, monkeypatch):
    """What `zinstall probe` prints, on the pretend computer or for a given machine."""

    def probe(machine=None):
        monkeypatch.setattr("zinstall.cli.probe.control_with", lambda _: control)
        if machine:
            monkeypatch.setattr("zinstall.cli.probe.chosen_machine", lambda *_: machine)
        return CliRunner().invoke(cli, ["probe"], catch_exceptions=False).output

    return probe


def furnish(computer, secret):
    unit = "[Mount]\nWhat=me:{0}@host\nWhere=/mnt/unit\nType=fuse.curlftpfs\nOptions=token={0}\n"
    files = {
        "etc/fstab": ROOT + SHARES,
        "etc/crypttab": VOLUMES,
        "etc/systemd/system/mnt-unit.mount": unit,
        "etc/default/grub": f'GRUB_CMDLINE_LINUX="{KERNEL_LINE}"\n',
        "etc/mdadm/mdadm.conf": "ARRAY /dev/md0 UUID=0123:4567 # {0}\n",
    }
    write_files(computer.root, {name: text.format(secret) for name, text in files.items()})


@pytest.mark.parametrize(
    "secret", ["Zq7x", "it's-Zq7x", 'a"Zq7x', "Zq7x,b", "Zq7x/b", "Zq7x\\040b"]
)
def test_probe_prints_no_password_from_any_table(computer, probed, secret):
    furnish(computer, secret)
    printed = probed()
    assert "Zq7x" not in printed
    root, first, _, _, vault_folder, *_ = Machine.model_validate_json(printed).fstab
    assert (root.source, root.options) == ("UUID=old-root", ("errors=remount-ro",))
    assert (first.target, first.options) == ("/mnt/a", ("allow_other",))
    assert vault_folder.source == "/srv/vault"


def test_probe_prints_none_from_live_mounts_or_from_complaints(probed):
    share = mount(
        "/mnt/a", "curlftpfs#ftp://me:Zq7x@host/", "fuse", number="0:9", options=("Zq7x",)
    )
    machine = debian(
        mounts=[share],
        unknown={"zfs": "Permission denied: Zq7x"},
        boot_setup=BootSetup(syntax_errors={"/etc/default/grub": "syntax error near Zq7x"}),
    )
    printed = probed(machine)
    assert "Zq7x" not in printed
    assert json.loads(printed)["unknown"] == {"zfs": "Permission denied: HIDDEN"}


def test_no_character_in_a_password_gets_it_through(probed):
    @given(st.text("ab1 \t,=:/@#%'\"\\-", max_size=6), st.text("ab1,=:/@#%'\"\\-", max_size=6))
    def check(before, after):
        secret = f"{before}Zq7x{after}"
        sources = (f"me:{secret}@host", f"//me:{secret}@nas/a", f"tool#{secret}")
        options = tuple(f"password={secret}".split(","))
        entries = (
            FstabEntry(source=s, target="/a", filesystem="fuse", options=options) for s in sources
        )
        assert "Zq7x" not in probed(debian().but(fstab=tuple(entries)))

    check()


def awkward():
    line = "root=/dev/mapper/vg-root rootflags=subvol=@ rd.luks.name=01234567-89ab=data"
    return debian(
        disk("/dev/sdb"),
        own=[vault("/dev/sda3", "data", "/data"), part("/dev/sda4", "ntfs", label="Büro & Co")],
        mounts=[mount("/data", "/dev/mapper/data", options=("ro", "noexec", "prjquota"))],
        fstab="/dev/mapper/data /data ext4 ro,user,usrjquota=aquota.user,x-systemd.makefs\n"
        "LABEL=Büro\\040&\\040Co /win ntfs-3g uid=1000,umask=022\n"
        "/win/a#b /srv/c none bind\n/win/my\\040vault /srv/d fuse.gocryptfs noauto\n",
        crypttab=crypttab_entries(
            "data /dev/sda3 /etc/keys/data luks,header=/boot/h,initramfs\n"
            "more UUID=77 data luks,keyscript=decrypt_derived\n"
            "cswap /dev/sdx2 /dev/urandom swap,cipher=aes-xts-plain64,size=256\n"
        ),
        kernel_arguments=tuple(line.split()),
    )


@pytest.mark.parametrize("name", [*assets.machines(), "awkward"])
def test_a_recorded_machine_gives_the_plan_of_the_machine_itself(probed, name):
    machine = awkward() if name == "awkward" else load_machine(assets.machines()[name])
    recorded, spare = Machine.model_validate_json(probed(machine)), machine.disks[-1].path
    plan = plan_for(machine, spare)
    assert plan.changes
    assert plan_for(recorded, spare) == plan


def test_the_plan_shows_a_changed_line_without_its_password():
    machine = debian(fstab="me:Zq7x@host /mnt/a fuse.curlftpfs token=Zq7x,noauto\n")
    plan = plan_onto_all(machine, source={"mounts": {"/mnt/a": "skip"}})
    assert "HIDDEN /mnt/a fuse.curlftpfs noauto,..." in [change.before for change in plan.changes]
    assert "Zq7x" not in repr(plan)


async def test_a_bundle_holds_no_password_or_file_name_wherever_that_stood(computer, control):
    await control.convert("datasets", source={"exclude": ["/home/owner/Zq7x"]})
    furnish(computer, "Zq7x")
    journal = control.state.load()
    failed = journal.node("copy").but(state="failed", message="Cannot read /home/owner/Zq7x.txt.")
    control.state.save(journal.with_node(failed))
    log = EventWriter(control.state.events_path)
    for event in (
        Event(kind="output", text="E: Failed to fetch https://mirror.invalid/Zq7x/a.deb  403"),
        Event(kind="output", text="+ export TOKEN=Zq7x\n+ login --password Zq7x 73915024"),
        Event(kind="warning", text="Still running: mysql -pZq7x."),
        Event(kind="command", text="rsync Zq7x", argv=("rsync", "Zq7x")),
        Event(kind="command", text="zfs set a:b=Zq7x", argv=("zfs", "set", "a:b=Zq7x", "rpool")),
        Event(kind="output", text="cannot mount 'rpool/home': No space left on device"),
    ):
        log.emit(event)
    log.close()
    texts = await gather(control)
    assert [name for name, text in texts.items() if "Zq7x" in text or "73915024" in text] == []
    for kept in (
        "E: Failed to fetch HIDDEN  403",
        "cannot mount 'rpool/home': No space left on device",
        "$ zfs create -u -o canmount=noauto -o mountpoint=/ rpool/ROOT/debian",
        "== datasets: done",
        "[zpool: status 0 after",
    ):
        assert kept in texts["log.txt"]
    assert json.loads(texts["journal.json"])["nodes"][4]["message"] == "Cannot read HIDDEN"

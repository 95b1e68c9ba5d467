"""What may become a rescue stick, what goes into its image, and how that is written."""

import contextlib
import os

import pytest

from steps.stick import modules, writing
from steps.stick.mirror import Mirror, find_mirror
from steps.stick.system import unused_modules
from tests.support.machines import GIB, MIB, debian, disk, part, plan_for
from tests.support.piloting import known_from, run_status
from tests.workflows.test_secure_boot import MOK_LIST, certificate, put
from zinstall.control.runs import RunControl
from zinstall.control.stick import StickControl, load_keys
from zinstall.model.errors import BadInput, Failure, Refused
from zinstall.model.finding import blockers
from zinstall.model.leftovers import Leftover
from zinstall.model.smart import SmartReport
from zinstall.model.system_record import Known
from zinstall.planner.stick import stick_findings
from zinstall.planner.storage.erasing import consents_of
from zinstall.system import secure_boot
from zinstall.system.host import Host
from zinstall.system.runner import Result

ALL_CONSENTS = consents_of(True, True, True)
KEY = f"ssh-ed25519 AAAA{'C3Nz' * 16} owner@laptop"
IMAGE = (bytes(0x8028) + b"ZINSTALL".ljust(32)).ljust(9 * MIB, b"x")


def stick(*parts, **fields):
    return disk("/dev/sdc", *parts, **{"size": GIB, "bus": "usb", **fields})


def stops(chosen, known=None, consents=()):
    found = stick_findings(debian(chosen), chosen, known or Known(), consents)
    return " ".join(map(str, blockers(found)))


def test_a_stick_that_is_too_small_for_a_pool_will_do():
    assert stick_findings(debian(stick()), stick(), Known(), ()) == ()


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        (debian().disks[0], "holds the running system"),
        (stick(part("/dev/sdc1", "vfat", mountpoints=["/media/x"])), "is mounted at /media/x"),
        (stick(part("/dev/sdc1", "LVM2_member")), "LVM"),
        (stick().but(path="/dev/zd0"), "ZFS volume"),
        (stick(held=True), "held open"),
        (stick(read_only=True), "read-only"),
        (stick(size=400 * MIB), "too small"),
        (stick(logical_sector=4096), "4096-byte sectors"),
    ],
)
def test_no_consent_frees_a_disk_that_is_in_use_or_unfit(chosen, cause):
    machine = debian() if chosen.path == "/dev/sda" else debian(chosen)
    assert cause in str(blockers(stick_findings(machine, chosen, Known(), ALL_CONSENTS))[0])


def test_the_disk_that_was_just_converted_is_no_stick():
    job = plan_for(debian()).job
    parts = (part(f"/dev/sdc{p.number}", partition_uuid=p.guid) for p in job.disks[0].partitions)
    assert "converted system" in stops(stick(*parts), known_from(run_status(job)), ALL_CONSENTS)


def test_the_old_disk_is_no_stick_before_the_commit():
    known = known_from(run_status(plan_for(debian()).job), awaits_commit=True)
    old = stick(part("/dev/sdc2", "ext4", uuid="uuid-sda2"))
    found = stick_findings(debian(old).but(fstab=()), old, known, ALL_CONSENTS)
    assert [finding.code for finding in blockers(found)] == ["uncommitted"]


@pytest.mark.parametrize(
    ("chosen", "option"),
    [
        (stick(part("/dev/sdc1", "ntfs")), "--erase-other-systems"),
        (stick(smart=SmartReport(health="failing")), "--allow-failing"),
        (stick(part("/dev/sdc1", "ext4")), "--erase-uncopied"),
    ],
)
def test_each_loss_takes_its_own_consent(chosen, option):
    left = Leftover(kind="excluded", names=("/srv",), uuids=("uuid-sdc1",))
    known = Known(leftovers=(left,) * (option == "--erase-uncopied"))
    assert option in stops(chosen, known)
    assert stops(chosen, known, ALL_CONSENTS) == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_are_read_as_people_save_them(tmp_path, encoding):
    limited = f'from="10.0.0.*",no-pty {KEY}'
    (tmp_path / "keys").write_bytes(f"# mine\r\n\r\n {KEY} \r\n{limited}".encode(encoding))
    assert load_keys([str(tmp_path / "keys")]) == f"{KEY}\n{limited}\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{KEY}\n-----BEGIN OPENSSH PRIVATE KEY-----\nsecret\n", "is a private key"),
        ("PuTTY-User-Key-File-3: ssh-ed25519\nsecret\n", "is a private key"),
        (f"{KEY}\nsecret\n", "line 2"),
        (KEY[:30], "line 1"),
        (f"# {KEY}\n", "holds no key"),
        ("secret " * 10_000, "over the limit"),
    ],
)
def test_what_is_no_public_key_is_refused_and_not_shown(tmp_path, text, cause):
    (tmp_path / "keys").write_text(text)
    with pytest.raises(BadInput, match=cause) as raised:
        load_keys([str(tmp_path / "keys")])
    assert "secret" not in str(raised.value).replace(str(tmp_path), "")


def test_a_mirror_with_a_password_stays_off_the_stick():
    sites = {"trixie": "http://me:secret@mirror/debian", "trixie-security": "http://mirror/sec"}
    assert Mirror(sites, "").sources(with_logins=False).split()[:3] == [
        *("deb", "http://mirror/sec", "trixie-security")
    ]
    assert "secret" not in Mirror(sites, "").sources(with_logins=False)


def test_the_modules_are_signed_with_dkmss_key_only_if_that_is_enrolled(tmp_path):
    host = Host(root=tmp_path)
    assert modules.enrolled_key(host) is None
    put(tmp_path, secure_boot.DKMS_KEY[1:], b"private")
    put(tmp_path, secure_boot.DKMS_CERTIFICATE[1:], certificate())
    assert modules.enrolled_key(host) is None
    put(tmp_path, MOK_LIST, b"head" + certificate())
    assert modules.enrolled_key(host) == (b"private", certificate())
    put(tmp_path, secure_boot.DKMS_KEY[1:], b"BEGIN ENCRYPTED PRIVATE KEY")
    assert modules.enrolled_key(host) is None


@pytest.fixture
def image(tmp_path):
    (tmp_path / "built").write_bytes(IMAGE)
    return tmp_path / "built"


async def test_an_image_replaces_an_earlier_one_and_nothing_else(image, tmp_path):
    (place := tmp_path / "out.iso").write_bytes(IMAGE[:-5] + b"older, and longer")
    await writing.save(image, place, lambda _: None)
    assert place.read_bytes() == IMAGE
    place.write_text("the only copy")
    with pytest.raises(BadInput, match="exists already"):
        await writing.save(image, place, lambda _: None)
    assert place.read_text() == "the only copy"


async def test_an_image_that_does_not_read_back_leaves_nothing(image, tmp_path, monkeypatch):
    write = os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda to, piece, at: write(to, piece.upper(), at))
    with pytest.raises(Failure, match="does not keep"):
        await writing.save(image, tmp_path / "out.iso", lambda _: None)
    assert list(tmp_path.iterdir()) == [image]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["/dev/no-such-stick"], "is not a disk"),
        (["/no/such/folder/out.iso"], "there is no folder"),
        (["/etc"], "exists already"),
        (["out.iso", "--erase", "out.iso"], "is a file"),
        (["out.iso", "--authorized-key", "/no/such.pub"], "Cannot read the key file"),
    ],
)
def test_a_bad_command_line_is_refused_before_anything_is_built(zinstall, arguments, cause):
    assert cause in zinstall("rescue-image", *arguments, expect=2)


class Changing(RunControl):
    """Its machine has the stick, until the image is built."""

    machine = debian(stick())

    async def probe(self, source=None):
        return self.machine

    async def known(self):
        return Known()

    async def look_at_old_system(self, device):
        return []


@pytest.mark.parametrize(
    "afterwards",
    [stick(serial="OTHER"), stick(part("/dev/sdc1", "vfat")), stick(held=True), disk("/dev/sdb")],
)
async def test_a_stick_that_changes_during_the_build_is_not_erased(
    computer, monkeypatch, image, afterwards
):
    runs = Changing(computer.host)

    @contextlib.asynccontextmanager
    async def build(*_):
        runs.machine = debian(afterwards)
        yield image

    monkeypatch.setattr("steps.stick.build.built_image", build)
    monkeypatch.setattr(type(computer.host), "has_program", lambda *_: True)
    with pytest.raises(Refused, match="erased"):
        await StickControl(runs).write(stick(), "", ALL_CONSENTS, lambda _: None)
    assert (runs.machine, computer.count("wipefs")) == (debian(afterwards), 0)


def test_a_module_that_a_keyboard_needs_stays():
    dependencies = (
        "kernel/drivers/hid/i2c-hid.ko: kernel/drivers/gpu/drm.ko\n"
        "kernel/drivers/gpu/i915.ko: kernel/drivers/gpu/drm.ko kernel/drivers/gpu/ttm.ko\n"
        "kernel/drivers/gpu/drm.ko:\nkernel/drivers/gpu/ttm.ko:\n"
    )
    assert unused_modules(dependencies) == {f"kernel/drivers/gpu/{n}.ko" for n in ("i915", "ttm")}


async def test_a_cloud_images_list_of_mirrors_is_followed(computer):
    put(computer.root, "etc/apt/mirrors/debian.list", b"# near\nhttps://near/debian\tpriority:1\n")
    answers = {
        "apt-get": "Debian\tmirror+file:/etc/apt/mirrors/debian.list/\nOther\thttp://other/\n",
        "apt-config": 'Acquire::http::Proxy-Auto-Detect "/x";\nAcquire::https::CaInfo "/ca";\n',
    }
    computer.on_command = lambda argv: Result(0, answers[argv[0]])
    mirror = await find_mirror(computer.host)
    assert (mirror.sites, mirror.certificates) == ({"trixie": "https://near/debian"}, ["/ca"])
    assert "Auto-Detect" not in mirror.settings

"""Each thing that `zpool status` can say, and the advice that suits it."""

import json
import textwrap
import time

import pytest

from tests.support.fakes.computer import FakeHost, write_files
from tests.support.machines import disk
from zinstall.model.backup import BackupSummary
from zinstall.model.health import HealthReport, PoolHealth
from zinstall.model.smart import SmartReport
from zinstall.planner.health.findings import DAY, health_findings, verdict_text
from zinstall.planner.health.wording import pool_lines
from zinstall.probe.health import probe_health
from zinstall.system.runner import Result, Runner
from zinstall.system.zpool_text import parse_reports

NOW = time.mktime((2025, 9, 10, 12, 0, 0, 0, 0, -1))
FINE, GONE, ERRING = "ONLINE 0 0 0", "UNAVAIL 0 0 0", "ONLINE 0 0 7"
OWN = {"made_by_zinstall": True, "holds_system": True}


def ago(days):
    return time.ctime(NOW - days * DAY)


def scrubbed(days):
    return f"  scan: scrub repaired 0B in 00:02:10 with 0 errors on {ago(days)}\n"


def resilvered(days, group=""):
    return f"  scan: resilvered {group}3.1G in 00:00:50 with 0 errors on {ago(days)}\n"


def paused(began):
    return (
        f"  scan: scrub paused since {ago(0)}\n\tscrub started on {ago(began)}\n"
        "\t2G / 9G scanned, 1G / 9G issued\n\t0B repaired, 11.11% done\n"
    )


RESILVERING = f"  scan: resilver in progress since {ago(0)}\n\t1G resilvered, 11.11% done\n"


def status_text(*rows, head=None, state="ONLINE"):
    table = "\n".join(["NAME STATE READ WRITE CKSUM", *(rows or (f"vat {FINE}", f"  a {FINE}"))])
    return (
        f"  pool: vat\n state: {state}\n{scrubbed(2) if head is None else head}config:\n\n"
        + textwrap.indent(table, "\t")
        + "\n\nerrors: No known data errors\n"
    )


def judged(text, **facts):
    (status,) = parse_reports(text)
    report = HealthReport(time=NOW, pools=(PoolHealth(**dict(status), **facts),))
    findings = health_findings(report)
    return {f.code: f for f in findings}, verdict_text(report, findings) == "All is well."


def group(kind, *members):
    return (f"vat {FINE}", f"  {kind} {FINE}", *(f"    {member}" for member in members))


@pytest.mark.parametrize(
    ("status", "code", "is_well"),
    [
        ("One or more devices has experienced an unrecoverable error.", "pool-errors", False),
        ("Errata #4 detected.", "pool-status", False),
        ("Devices have been sequentially resilvered, scrubbing\n\tthe pool", "pool-status", False),
        ("Words of a later release.", "pool-status", False),
        ("Some supported and requested features are not enabled on the pool.", "features", True),
        ("The pool is formatted using a legacy on-disk format.", "features", True),
        ("This pool has a compatibility list specified, but", "compatibility", True),
        ("Features are enabled despite not being\n\trequested by the", "compatibility", True),
        ("One or more devices are configured to use a non-native block size.", "block-size", True),
    ],
)
def test_all_is_well_only_if_zfs_agrees(status, code, is_well):
    head = f"status: {status}\naction: Destroy and re-create the pool.\n{scrubbed(2)}"
    found, verdict = judged(status_text(head=head))
    assert (list(found), verdict) == ([code], is_well)
    assert "Destroy" not in str(found[code])


def test_a_degraded_pool_is_never_well():
    found, is_well = judged(status_text(state="DEGRADED"))
    assert (found["pool-status"].message, is_well) == ("ZFS says of vat: It is degraded.", False)


def test_errors_of_a_group_count_even_under_a_harmless_status():
    rows = (f"vat {ERRING}", f"  raidz1-0 {ERRING}", f"    a {FINE}", f"    b {FINE}")
    head = f"status: Some features are not enabled.\n{scrubbed(2)}"
    found, is_well = judged(status_text(*rows, head=head))
    assert found["pool-errors"].message.startswith("raidz1-0 in vat has had 7 checksum errors")
    assert not is_well


@pytest.mark.parametrize(
    ("head", "codes", "is_well"),
    [
        (scrubbed(2) + resilvered(200, "(mirror-0) "), [], True),
        (scrubbed(200) + resilvered(2, "(mirror-0) "), ["scrub-overdue"], False),
        (scrubbed(200) + "    scan warning: skipped blocks.\n", ["scrub-overdue"], False),
        (resilvered(2), ["no-scrub"], True),
        (resilvered(200), ["scrub-overdue"], False),
        (f"  scan: scrub canceled on {ago(200)}\n", ["scrub-overdue"], False),
        (f" scrub: scrubbed 1 error blocks in 0 days on {ago(200)}\n", ["scrub-overdue"], False),
        (f"  scan: scrub in progress since {ago(1)}\n", [], True),
        (paused(began=0.5), ["scrub-paused"], True),
        (paused(began=90), ["scrub-paused"], False),
        (RESILVERING, ["resilvering"], False),
        (
            f"{scrubbed(2)}  scan: resilver (mirror-0) in progress since {ago(0)}\n",
            ["resilvering"],
            False,
        ),
        ("", ["no-scrub"], True),
    ],
)
def test_scrubs_and_resilvers(head, codes, is_well):
    found, verdict = judged(status_text(head=head))
    assert (list(found), verdict) == (codes, is_well)


def test_a_paused_scrub_is_as_old_as_its_start():
    assert str(judged(status_text(head=paused(began=90)))[0]["scrub-paused"]) == (
        "The scrub of vat that began 90 days ago is paused. `zpool scrub vat` goes on with it."
    )


def test_the_last_scrub_is_not_the_last_resilver():
    (status,) = parse_reports(status_text(head=scrubbed(3) + resilvered(200, "(mirror-0) ")))
    assert "last scrub: 3 days ago" in pool_lines(PoolHealth(**dict(status)), NOW)


def pair(kind, old, new):
    return group("mirror-0", f"a {FINE}", f"{kind}-1 DEGRADED 0 0 0", f"  b {old}", f"  c {new}")


ALONE = (f"vat {FINE}", f"  a {FINE}")
# The rows, whether zinstall manages the pool, and what the advice has and must not have.
ADVICE = {
    "missing": (group("mirror-0", f"a {FINE}", f"b {GONE}"), {}, "replace vat b NEW", "zinstall"),
    "own": (group("mirror-0", f"a {FINE}", f"b {GONE}"), OWN, "zinstall attach", "offline"),
    "of another system": (
        group("mirror-0", f"a {FINE}", f"b {GONE}"),
        {"made_by_zinstall": True},
        "zpool replace",
        "zinstall",
    ),
    "faulted": (group("mirror-0", f"a {FINE}", "b FAULTED 3 0 0"), {}, "clear vat b", "online"),
    "locked": (
        group("mirror-0", f"a {FINE}", f"42 {GONE}  was /dev/mapper/b"),
        OWN,
        "unlock it and run `zpool online vat 42`",
        "zpool replace",
    ),
    "only disk": (
        (f"vat {FINE}", f"  a {ERRING}", "cache", f"  c {FINE}"),
        OWN,
        "a mirror",
        "offl",
    ),
    "last copy": (group("mirror-0", f"a {GONE}", f"b {ERRING}"), OWN, "a backup", "zpool offline"),
    "cache": ((*ALONE, "cache", f"  c {GONE}"), OWN, "zpool add vat cache NEW", "attach"),
    "spare": ((*ALONE, "spares", "  c UNAVAIL"), {}, "zpool add vat spare NEW", "zpool replace"),
    "log": ((*ALONE, "logs", f"  c {GONE}"), OWN, "zpool replace vat c", "zinstall"),
    "spared": (pair("spare", GONE, FINE), {}, "`zpool detach vat b` drops it for good", "online"),
    "stuck": (pair("replacing", GONE, FINE), OWN, "Leave both in", "attach"),
    "bad newcomer": (pair("replacing", FINE, GONE), {}, "`zpool detach vat c`", "zpool replace"),
}


@pytest.mark.parametrize(("rows", "facts", "wanted", "unwanted"), ADVICE.values(), ids=ADVICE)
def test_advice_suits_the_place_of_the_device(rows, facts, wanted, unwanted):
    *_, finding = judged(status_text(*rows), **facts)[0].values()
    assert wanted in finding.advice
    assert unwanted not in finding.advice
    assert ("NEW-DISK" in finding.advice) == ("erases all that is on NEW-DISK" in finding.advice)


@pytest.mark.parametrize("kind", ["replacing", "spare"])
def test_a_replacement_under_way_is_to_be_waited_for(kind):
    text = status_text(*pair(kind, GONE, FINE), head=RESILVERING, state="DEGRADED")
    found, _ = judged(text, **OWN)
    assert list(found) == ["resilvering", "device-gone"]
    for finding in found.values():
        assert "Wait" in finding.advice
        assert finding.advice.split("`")[1::2] == ["zpool status vat"]


def test_equal_groups_are_told_apart():
    rows = (*pair("replacing", FINE, FINE), *pair("replacing", GONE, FINE)[1:])
    text = status_text(*rows[:-1], f"      z {FINE}", head=RESILVERING)
    assert judged(text)[0]["device-gone"].advice.startswith("z is taking over")


@pytest.mark.parametrize(("holds_system", "words"), [(True, "recover repair"), (False, "export")])
def test_a_data_pool_needs_no_rescue_system(holds_system, words):
    text = status_text(head="status: Mismatch between pool hostid and system hostid.\n")
    assert words in judged(text, holds_system=holds_system)[0]["host-id"].advice


@pytest.mark.parametrize("backups", [(), (BackupSummary(pool="b", disk="d", last_backup=1),)])
def test_advice_to_back_up_says_what_is_erased(backups):
    (finding,) = health_findings(HealthReport(time=NOW, backups=backups))
    assert "erase" in finding.advice


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"protocol": "ATA", "reallocated": 3}, "smartctl -t long"),
        ({"protocol": "ATA", "percent_worn": 95}, "replace it"),
        ({"protocol": "NVMe", "media_errors": 3}, "smartctl -x"),
    ],
)
def test_advice_suits_the_disk(facts, words):
    worn = disk("/dev/sda", smart=SmartReport(health="warning", **facts))
    (finding,) = health_findings(HealthReport(time=NOW, disks=(worn,)))
    assert words in finding.advice


async def test_only_the_pools_under_the_running_system_hold_it(scratch):
    class Answering(Runner):
        async def _execute(self, command, *_):
            if command.argv[0] == "lsblk":
                return Result(0, json.dumps({"blockdevices": []}))
            if command.argv[0] == "zfs":
                return Result(1)
            name = command.argv[-1]
            return Result(0, "" if name == "mute" else status_text().replace("vat", name))

    places = {"main": "/", "boot": "/boot", "main-backup": "/mnt", "mute": "/srv"}
    files = {f"proc/spl/kstat/zfs/{name}/state": "ONLINE" for name in places}
    files["proc/self/mountinfo"] = "".join(
        f"{n} 1 0:{n} / {place} rw - zfs {name}/data rw\n"
        for n, (name, place) in enumerate(places.items(), 20)
    )
    write_files(scratch, files)
    pools = (await probe_health(FakeHost(Answering(), scratch))).pools
    assert [pool.name for pool in pools if pool.holds_system] == ["boot", "main"]
    assert [pool.name for pool in pools if pool.trouble] == ["mute"]

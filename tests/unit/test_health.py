"""What `zinstall health` makes of pools and disks."""

import asyncio
import json
from datetime import UTC, datetime

import pytest

from tests.support.fakes.computer import FakeHost, write_files
from tests.support.machines import GIB, disk
from tests.support.samples.zpool import REPORTS
from zinstall.model.health import HealthReport, PoolHealth
from zinstall.planner.health.findings import DAY, health_findings, needs_attention
from zinstall.planner.health.wording import sections
from zinstall.probe import health
from zinstall.probe.smart import parse_smartctl
from zinstall.system.runner import Result, Runner
from zinstall.system.zpool_text import parse_reports

NOW = datetime(2023, 3, 1, 12, tzinfo=UTC).timestamp()
MIRROR = """\
  pool: rpool
 state: ONLINE
  scan: scrub repaired 8K in 00:01:00 with 0 errors on Sat Feb 25 23:25:00 2023
config:

\tNAME           STATE     READ WRITE CKSUM
\trpool          ONLINE       0     0     0
\t  mirror-0     ONLINE       0     0     0
\t    /dev/sda4  ONLINE       0     0     0
\t    /dev/sdb4  ONLINE       0     0  1.2K

errors: No known data errors
"""


def mirror_report():
    use = {"power_on_time": {"hours": 9100}, "smart_status": {"passed": True}}
    log = {"data_units_written": 42_000_000, "percentage_used": 7, "media_errors": 0}
    smart = parse_smartctl(json.dumps(use | {"nvme_smart_health_information_log": log}))
    pool = PoolHealth(
        **dict(parse_reports(MIRROR)[0]),
        used=30 * GIB,
        available=60 * GIB,
        latest_snapshot="rpool/home@daily",
        latest_snapshot_time=int(NOW - DAY / 2),
        holders={"/dev/sda4": "/dev/sda", "/dev/sdb4": "/dev/sdb"},
        made_by_zinstall=True,
        holds_system=True,
    )
    disks = tuple(disk(path, smart=smart) for path in pool.holders.values())
    return HealthReport(time=NOW, pools=(pool,), disks=disks)


@pytest.mark.parametrize("name", [name for name in REPORTS if name.startswith("status")])
def test_sample_reports(name):
    pools = tuple(PoolHealth(**dict(report)) for report in parse_reports(REPORTS[name].text))
    findings = health_findings(HealthReport(time=NOW, pools=pools))
    assert all("`" in finding.advice for finding in findings)
    assert [finding.code for finding in findings] == REPORTS[name].health


def test_a_disk_with_errors_is_named_with_what_to_run():
    (finding,) = health_findings(mirror_report())
    assert "serial SDB, 100 GiB) in rpool has had 1.2K checksum errors" in finding.message
    assert "`zinstall attach NEW-DISK --replace /dev/sdb4`" in finding.advice


def test_the_figures():
    (_, pool), (_, first), _ = sections(mirror_report())
    assert pool == [
        "60.0 GiB free, 33% full",
        "last scrub: 3 days ago",
        "latest snapshot: rpool/home@daily, 12 hours ago",
        "/dev/sda: online, no errors",
        "/dev/sdb: online, 1.2K checksum errors",
    ]
    assert first == ["health ok", "9,100 hours of use, 19.6 TiB written, 7% worn, 0 media errors"]


@pytest.mark.parametrize(
    ("changes", "days_later", "codes"),
    [({}, 0, []), ({"available": 5 * GIB}, 0, ["nearly-full"]), ({}, 60, ["scrub-overdue"])],
)
def test_what_needs_attention(changes, days_later, codes):
    pool = mirror_report().pools[0]
    pool = pool.but(rows=pool.rows[:-1], **changes)
    findings = health_findings(HealthReport(time=NOW + days_later * DAY, pools=(pool,)))
    assert ([f.code for f in findings], needs_attention(findings)) == (codes, bool(codes))


@pytest.mark.parametrize(
    ("name", "written"),
    [("Total_LBAs_Written", 4096), ("Host_Writes_32MiB", 2**28), ("NAND_Writes_1GiB", None)],
)
def test_bytes_written_only_where_the_unit_is_known(name, written):
    table = [{"id": 241, "name": name, "raw": {"value": 8}}]
    report = parse_smartctl(json.dumps({"ata_smart_attributes": {"table": table}}))
    assert report.bytes_written == written


async def test_neither_a_suspended_pool_nor_a_silent_one_holds_it_up(scratch, monkeypatch):
    class Hanging(Runner):
        async def _execute(self, command, *_):
            assert "stuck" not in command.argv
            if command.argv[0] == "lsblk":
                return Result(0, json.dumps({"blockdevices": []}))
            return await asyncio.Future()

    monkeypatch.setattr(health, "ANSWER_SECONDS", 0.01)
    states = {"stuck": "SUSPENDED", "silent": "ONLINE"}
    write_files(scratch, {f"proc/spl/kstat/zfs/{n}/state": state for n, state in states.items()})
    report = await health.probe_health(FakeHost(Hanging(), scratch))
    assert [f.code for f in health_findings(report)] == ["no-answer", "suspended"]

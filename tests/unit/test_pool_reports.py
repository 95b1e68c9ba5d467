"""What ZFS says about a pool, and what zinstall makes of that."""

import pytest

from tests.support import FIXTURES
from tests.support.samples.zpool import ERRORS, REPORTS
from zinstall.model.pools import FoundPool, LastUse
from zinstall.planner.recovery.states import explain_import_error, pool_findings
from zinstall.system.zfs import cached_pools
from zinstall.system.zpool_text import parse_reports


def said(report, **fields):
    return {f.code: f for f in pool_findings(FoundPool(**dict(report), **fields))}


def report_of(state, status, *rows):
    table = "".join(f"\t{row}\n" for row in rows)
    text = f"  pool: p\n    id: 7\n state: {state}\nstatus: {status}\nconfig:\n\n{table}"
    return parse_reports(text)[0]


@pytest.mark.parametrize("name", REPORTS)
def test_sample_reports(name):
    reports = parse_reports(REPORTS[name].text)
    found = [(r.name, r.state, len(r.devices), list(said(r))) for r in reports]
    assert found == REPORTS[name].pools
    assert all(report.guid.isdigit() == name.startswith("import") for report in reports)


@pytest.mark.parametrize(("text", "explanation"), ERRORS.values(), ids=ERRORS)
def test_sample_errors(text, explanation):
    assert explanation in explain_import_error(text)


def test_a_row_keeps_its_counters_and_its_note():
    report = report_of(
        "DEGRADED",
        "One or more devices\n\tcould not be used.",
        "NAME  STATE  READ WRITE CKSUM",
        "p  DEGRADED  0 0 0",
        "  mirror-0  DEGRADED  0 0 0",
        "    my disk  ONLINE  0 0 1.2K",
        "    4711  UNAVAIL  0 0 0  was /dev/sdb1",
        "logs",
        "  sdc  ONLINE  0 0 0",
    )
    assert report.status == "One or more devices could not be used."
    assert [(d.name, d.errors[2], d.note) for d in report.devices] == [
        ("my disk", "1.2K", ""),
        ("4711", "0", "was /dev/sdb1"),
        ("sdc", "0", ""),
    ]
    assert "4711 is missing" in said(report)["degraded"].message


def test_another_hosts_use_does_not_hide_unsupported_features():
    status = "The pool was last accessed by another system."
    report = report_of("UNAVAIL", status, "p  UNAVAIL  unsupported feature(s)", "  sda  ONLINE")
    found = said(report, last_use=LastUse(host="attic", host_id=0xC0FFEE))
    assert list(found) == ["elsewhere", "read-only-features"]
    assert "attic (host id 00c0ffee)" in found["elsewhere"].message


@pytest.mark.parametrize(
    ("status", "verdict", "code"),
    [
        (
            "The pool uses the following feature(s) not supported: a.b:c",
            "unsupported feature(s)",
            "features",
        ),
        ("One or more devices are missing from the system.", "insufficient replicas", "missing"),
        ("It cannot be safely imported when the system hostid is not set.", "", "no-host-id"),
        ("The pool is currently imported by another system.", "currently in use", "in-use"),
        ("Something new.", "", "unavailable"),
    ],
)
def test_a_pool_that_will_not_open_is_never_called_safe(status, verdict, code):
    report = report_of("UNAVAIL", status, f"p  UNAVAIL  {verdict}", "  sda  ONLINE", "", "More.")
    assert [(f.code, f.level) for f in said(report).values()] == [(code, "blocker")]


def test_a_cache_file_recorded_in_a_guest():
    cache = (FIXTURES / "zpool.cache").read_bytes()
    found = cached_pools(cache + cache.replace(b"rpool", b"other"))
    assert [(p.name, p.guid) for p in found] == [
        (name, "14602913531999774347") for name in ("rpool", "other")
    ]


@pytest.mark.parametrize(
    ("state", "status", "rows", "codes", "named"),
    [
        (
            "FAULTED",
            "One or more devices contains corrupted data.",
            "p FAULTED corrupted data|  raidz1-0 DEGRADED|    a ONLINE|    b ONLINE|    c UNAVAIL",
            ["damaged", "degraded"],
            "c is missing",
        ),
        ("UNAVAIL", "", "p UNAVAIL missing device|  a ONLINE", ["missing-log"], "only a log"),
        (
            "UNAVAIL",
            "The pool was last accessed by another system.",
            "p UNAVAIL missing device|  a ONLINE|logs|  fast UNAVAIL",
            ["elsewhere", "missing-log"],
            "missing: fast",
        ),
        ("DEGRADED", "", "p DEGRADED|  a ONLINE|logs|  fast UNAVAIL", ["missing-log"], "fast"),
        (
            "DEGRADED",
            "",
            "p DEGRADED|  a ONLINE|logs|  mirror-1 DEGRADED|    b ONLINE|    c UNAVAIL",
            ["degraded-log"],
            "lost c",
        ),
        (
            "ONLINE",
            "",
            "p ONLINE|  mirror-0 ONLINE|    a ONLINE|    b UNAVAIL corrupted data",
            ["unusable-members"],
            "cannot use b",
        ),
        (
            "ONLINE",
            "One or more devices were being resilvered.",
            "p ONLINE|  a ONLINE",
            ["status"],
            "resilvered",
        ),
        ("DEGRADED", "", "p DEGRADED|  a ONLINE|  b UNAVAIL", ["unusable-members"], "use b"),
        ("ONLINE", "Errata #4 detected.", "p ONLINE|  a ONLINE", ["status"], "Errata #4"),
        ("ONLINE", "", "p ONLINE|  a ONLINE|cache|  b|spares|  c UNAVAIL", ["healthy"], "sound"),
    ],
)
def test_what_zfs_may_open_is_no_blocker_and_damage_is_named(state, status, rows, codes, named):
    found = said(report_of(state, status, *rows.split("|")))
    assert list(found) == codes
    assert named in found[codes[-1]].message
    assert "blocker" not in {finding.level for finding in found.values()}


def test_damaged_files_are_not_passed_over():
    report = report_of("ONLINE", "", "p ONLINE", "  a ONLINE")
    assert list(said(report.but(errors="No known data errors"))) == ["healthy"]
    assert list(said(report.but(errors="2 data errors, use '-v' for a list"))) == ["data-errors"]


def test_a_special_device_is_no_log():
    rows = "p UNAVAIL missing device", "  a ONLINE", "special", "  b UNAVAIL"
    (finding,) = said(report_of("UNAVAIL", "", *rows)).values()
    assert (finding.level, finding.message.endswith(": b.")) == ("blocker", True)

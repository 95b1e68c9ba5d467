"""What `zpool import` and `zpool status` print, and what zinstall should make of it."""

from dataclasses import dataclass

from tests.support.samples import CAPTURES, captured


@dataclass(frozen=True)
class Sample:
    text: str
    # Each pool's name, state and number of devices, and what recovery says of it.
    pools: list[tuple[str, str, int, list[str]]]
    # What `health` says of a status on the first of March 2023.
    health: list[str] | None = None


def _importable(name, state, *rows, status=None, comment=None):
    fields = {"pool": name, "id": 9041177325, "state": state, "status": status, "comment": comment}
    head = "".join(f"{key:>7}: {value}\n" for key, value in fields.items() if value is not None)
    return f"{head} config:\n\n" + "".join(f"\t{row}\n" for row in rows)


def _status(name, state, *rows, errors="errors: No known data errors", indent="\t", **fields):
    fields = {"pool": name, "state": state, **fields}
    head = "".join(f"{key:>6}: {value}\n" for key, value in fields.items())
    table = "".join(f"{indent}{row}\n" for row in ("NAME  STATE  READ WRITE CKSUM", *rows))
    return f"{head}config:\n\n{table}\n{errors}\n"


def _sound(*names):
    return [f"{name}  ONLINE  0 0 0" for name in names]


def _scrubbed(day):
    return f"scrub repaired 0B in 00:21:40 with 0 errors on {day}"


_LATELY = _scrubbed("Sun Feb 12 00:45:41 2023")
_STOPPED = "One or more devices are faulted in response to IO failures."
_SUSPENDED = ["suspended", "data-errors", "device-gone"]
_PAIR = ("attic  ONLINE", "  sda2  ONLINE", "  sdb2  ONLINE")
_OWN = {
    "import of two disks": Sample(
        _importable("attic", "ONLINE", *_PAIR), [("attic", "ONLINE", 2, ["healthy"])]
    ),
    "import with an empty comment": Sample(
        _importable("attic", "ONLINE", *_PAIR[:2], comment=""),
        [("attic", "ONLINE", 1, ["healthy"])],
    ),
    "import that lists a pool twice": Sample(
        "\n".join([_importable("attic", "ONLINE", *_PAIR)] * 2),
        [("attic", "ONLINE", 2, ["healthy"])] * 2,
    ),
    "import from another host": Sample(
        _importable(
            "attic", "ONLINE", *_PAIR, status="The pool was last accessed by another system."
        ),
        [("attic", "ONLINE", 2, ["elsewhere"])],
    ),
    "import with damaged metadata": Sample(
        _importable(
            "attic",
            "FAULTED",
            "attic  FAULTED  corrupted data",
            *_PAIR[1:],
            status="The pool metadata is corrupted.",
        ),
        [("attic", "FAULTED", 2, ["damaged"])],
    ),
    "import of a newer pool": Sample(
        _importable(
            "attic",
            "UNAVAIL",
            "attic  UNAVAIL  unsupported feature(s)",
            _PAIR[1],
            status="The pool can only be accessed in read-only mode on this system. It\n"
            "\tcannot be accessed in read-write mode because it uses the following\n"
            "\tfeature(s) not supported on this system:\n\tcom.fudosecurity:block_cloning",
        ),
        [("attic", "UNAVAIL", 1, ["read-only-features"])],
    ),
    "status in an older form, pasted with spaces": Sample(
        _status(
            "attic",
            "DEGRADED",
            "attic  DEGRADED  0 0 0",
            "  raidz1  DEGRADED  0 0 0",
            "    c0d0  UNAVAIL  0 0 0  cannot open",
            *_sound("    c0d1", "    c0d2"),
            indent=" " * 8,
            status="One or more devices could not be opened.",
            scrub="none requested",
        ),
        [("attic", "DEGRADED", 3, ["degraded"])],
        ["device-gone", "no-scrub"],
    ),
    "status with features left out": Sample(
        _status(
            "bpool",
            "ONLINE",
            *_sound("bpool", "  nvme0n1p3"),
            status="Some supported and requested features are not enabled on the pool.",
            scan=_LATELY,
        ),
        [("bpool", "ONLINE", 1, ["healthy"])],
        ["features"],
    ),
    "status with another host id": Sample(
        _status(
            "attic",
            "ONLINE",
            *_sound("attic", "  vda4"),
            status="Mismatch between pool hostid and system hostid on imported pool.\n"
            "\tThis pool was previously imported into a system with a different hostid,\n"
            "\tand then was verbatim imported into this system.",
        ),
        [("attic", "ONLINE", 1, ["healthy"])],
        ["host-id", "no-scrub"],
    ),
    "status of a pool whose only disk is gone": Sample(
        _status(
            "usb",
            "UNAVAIL",
            "usb  UNAVAIL  0 0 0  insufficient replicas",
            "  sdf1  REMOVED  0 0 0",
            status=_STOPPED,
            errors="errors: List of errors unavailable: pool I/O is currently suspended\n\n"
            "errors: 12 data errors, use '-v' for a list",
        ),
        [("usb", "UNAVAIL", 1, ["missing"])],
        _SUSPENDED,
    ),
    "status that lists damaged files": Sample(
        _status(
            "attic",
            "UNAVAIL",
            "attic  UNAVAIL  0 0 0  insufficient replicas",
            "  sda2  UNAVAIL  9 2 0  cannot open",
            *_sound("  sdb2"),
            status=_STOPPED,
            errors="errors: Permanent errors have been detected in the following files:\n\n"
            "        /attic/letters/1998.txt\n        attic/films:<0x2f>",
        ),
        [("attic", "UNAVAIL", 2, ["missing"])],
        _SUSPENDED,
    ),
    "status with a spare": Sample(
        _status(
            "attic",
            "ONLINE",
            *_sound("attic", "  mirror-0", "    sda", "    sdb"),
            *_sound("  mirror-1", "    sdc", "    sdd"),
            "spares",
            "  sde  AVAIL",
            scan=_LATELY,
        ),
        [("attic", "ONLINE", 5, ["healthy"])],
        [],
    ),
    "status of two pools": Sample(
        "\n".join(
            _status(name, "ONLINE", *_sound(name, f"  {name}-disk"), scan=scan)
            for name, scan in (("attic", _scrubbed("Sun Oct  9 00:45:41 2022")), ("shed", _LATELY))
        ),
        [(name, "ONLINE", 1, ["healthy"]) for name in ("attic", "shed")],
        ["scrub-overdue"],
    ),
}
_OWN_ERRORS = {
    "a name that two pools have": (
        "cannot import 'attic': more than one matching pool\nimport by numeric ID instead\n",
        "by its GUID",
    ),
    "a pool that was not exported": (
        "cannot import 'attic': pool was previously in use from another system.\n"
        "Last accessed by shed (hostid=1badd15c) at Tue Mar 14 09:26:53 2023\n"
        "The pool can be imported, use 'zpool import -f' to import the pool.\n",
        "shed (hostid=1badd15c)",
    ),
}

_OF_CAPTURES = {
    "import-faulted-metadata-corrupt": ([("storage", "FAULTED", 2, ["damaged"])],),
    "import-foreign-host": ([("tank", "ONLINE", 2, ["elsewhere"])],),
    "import-online-empty-comment": ([("t2", "ONLINE", 1, ["healthy"])],),
    "import-online-two-devices": ([("naked_test", "ONLINE", 2, ["healthy"])],),
    "import-same-name-same-id-twice": ([("test", "ONLINE", 2, ["healthy"])] * 2,),
    "import-unsupported-features-readonly-possible": (
        [("zfs", "UNAVAIL", 1, ["read-only-features"])],
    ),
    "status-degraded-solaris-style": (
        [("tank", "DEGRADED", 2, ["degraded"])],
        ["device-gone", "no-scrub"],
    ),
    "status-features-not-enabled": ([("pool1", "ONLINE", 4, ["healthy"])], ["features"]),
    "status-hostid-mismatch": ([("rpool", "ONLINE", 1, ["healthy"])], ["host-id", "no-scrub"]),
    "status-io-suspended-single-disk": ([("pool1", "UNAVAIL", 1, ["missing"])], _SUSPENDED),
    "status-online-mirrors-spare": ([("tank", "ONLINE", 9, ["healthy"])], []),
    "status-three-pools": (
        [(name, "ONLINE", 1, ["healthy"]) for name in ("zhgstera6", "zint500", "zsam53")],
        ["scrub-overdue"] * 3,
    ),
    "status-unavail-permanent-errors": ([("tank", "UNAVAIL", 2, ["missing"])], _SUSPENDED),
}
_OF_CAPTURED_ERRORS = {
    "stderr-import-more-than-one-matching": "by its GUID",
    "stderr-import-previously-in-use": "examplehost (hostid=00c0ffee)",
}

_CAPTURED = captured("zpool/*")
assert not CAPTURES.is_dir() or {*_CAPTURED} == {*_OF_CAPTURES, *_OF_CAPTURED_ERRORS}
ERRORS = _OWN_ERRORS | {
    name: (_CAPTURED[name], said) for name, said in _OF_CAPTURED_ERRORS.items() if _CAPTURED
}
REPORTS = _OWN | {
    name: Sample(_CAPTURED[name], *facts) for name, facts in _OF_CAPTURES.items() if _CAPTURED
}

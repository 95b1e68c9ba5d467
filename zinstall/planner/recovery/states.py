"""What a pool's state means, and what is safe to do next."""

import re
from collections.abc import Iterator

from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.pools import FoundPool
from zinstall.model.text import some_of
from zinstall.planner.recovery.damage import damage_findings

READ_ONLY_CODES = ("read-only-features", "twins")
_NEWER_ZFS = "Use a rescue system with a newer ZFS."
# Any other status is trouble, also one that a later ZFS brings.
_HARMLESS = re.compile(
    "another system|different hostid|features are not enabled|'compatibility'|legacy on-disk"
    "|non-native block size"
)
_NO_ADVICE = re.compile(r"\s*Destroy and re-create the pool from\s+a backup source\.")


def pool_findings(pool: FoundPool) -> list[Finding]:
    """A blocker is ZFS's own word that it will not open. It may be tried all the same."""
    found = [*_use(pool), *_features(pool), *damage_findings(pool)]
    if all(finding.code == "elsewhere" for finding in found):
        found += _unexplained(pool)
    if pool.twins:
        message = f"{some_of(pool.twins)} are copies of one another, and ZFS would take either."
        found.append(warning("twins", message, "Reading is safe. To write, unplug one of them."))
    return found or [note("healthy", "ZFS finds all of its devices sound. It is safe to open.")]


def reading_of(pool: FoundPool) -> str:
    trouble = (f for f in pool_findings(pool) if f.code not in ("healthy", "elsewhere", "twins"))
    return " ".join(map(str, trouble))


def _unexplained(pool: FoundPool) -> Iterator[Finding]:
    if pool.state not in ("ONLINE", "DEGRADED"):
        yield blocker("unavailable", f"ZFS calls it {pool.state}.", pool.status)
    elif pool.status and not _HARMLESS.search(pool.status):
        advice = "Reading is safe. Copy what matters before you write."
        yield warning("status", f"ZFS says: {pool.status}", advice)


def _use(pool: FoundPool) -> Iterator[Finding]:
    if "hostid is not set" in pool.status:
        message = "It is shared between machines, and this one has no host id to take part with."
        yield blocker("no-host-id", message, "Run `zgenhostid`.")
    elif "currently imported by another system" in pool.status:
        yield blocker("in-use", "Another machine is using it right now.", "Export it there first.")
    elif pool.used_elsewhere or "another system" in pool.status:
        where = pool.last_use.text if pool.last_use else "another machine"
        yield warning(
            "elsewhere",
            f"It was last used by {where} and not exported, as is usual for a system's own pool.",
            "Reading is safe. Write only if that machine is not using these disks now.",
        )


def _features(pool: FoundPool) -> Iterator[Finding]:
    names = some_of(re.findall(r"\b\w+\.\w+:\w+", pool.status), 8)
    verdict = pool.rows[0].note if pool.rows else ""
    if "read-only mode" in pool.status:
        message = f"This machine's ZFS can read it but not write to it, for lack of {names}."
        yield warning("read-only-features", message, f"Open it read-only. {_NEWER_ZFS}")
    elif names and "feature" in pool.status and "unsupported" in verdict:
        yield blocker("features", f"This machine's ZFS lacks {names}.", _NEWER_ZFS)
    elif "unsupported feature" in verdict:
        # ZFS gives one status, and "last accessed by another system" comes first.
        message = "It also uses features that this machine's ZFS lacks."
        yield warning("read-only-features", message, f"Reading may work. If not: {_NEWER_ZFS}")
    elif "newer version" in verdict:
        yield blocker("features", "It was made by a newer or another kind of ZFS.", _NEWER_ZFS)


def explain_import_error(text: str) -> str:
    text = _NO_ADVICE.sub("", text)  # said even of a pool that lacks no more than a cable
    if "more than one matching pool" in text:
        return "Several pools have that name. Choose one by its GUID."
    if "in use from another system" in text:
        last = re.search(r"Last access(?:ed)? by (.*)", text)
        where = last[1] if last else "another machine"
        return f"It was last used by {where}, and not exported. Writing to it takes --force."
    if "unsupported" in text and "feature" in text:
        return f"It uses features that this machine's ZFS lacks. {_NEWER_ZFS}\n{text.strip()}"
    return text.strip()

"""What a pool's state means, and what is safe to do next."""

import re
from collections.abc import Iterator

from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.pools import FoundPool
from zinstall.model.text import some_of

READ_ONLY_CODES = ("read-only-features", "twins")
_ABSENT = ("UNAVAIL", "REMOVED", "OFFLINE", "FAULTED")
_NEWER_ZFS = "Use a rescue system with a newer ZFS."


def pool_findings(pool: FoundPool) -> list[Finding]:
    """A blocker says that it will not open at all, as things are."""
    found = [*_use(pool), *_features(pool), *_damage(pool)]
    if pool.state not in ("ONLINE", "DEGRADED") and all(f.code == "elsewhere" for f in found):
        cause = pool.status or pool.action
        found.append(blocker("unavailable", f"ZFS calls it {pool.state}.", cause))
    if pool.twins:
        message = f"{some_of(pool.twins)} are copies of one another, and ZFS would take either."
        found.append(warning("twins", message, "Reading is safe. To write, detach one of them."))
    return found or [note("healthy", "It is whole, and safe to open.")]


def _use(pool: FoundPool) -> Iterator[Finding]:
    if "currently imported by another system" in pool.status:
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


def _damage(pool: FoundPool) -> Iterator[Finding]:
    verdict = pool.rows[0].note if pool.rows else ""
    absent = some_of([device.name for device in pool.devices if device.state in _ABSENT])
    if pool.state == "DEGRADED":
        yield warning(
            "degraded",
            f"It is degraded: {absent or 'a device'} is missing or has failed. The rest has all "
            "of the data, with less or no redundancy.",
            "Copy what matters first. If the other disk still works, attach it before you write.",
        )
    elif pool.state != "ONLINE" and (absent or re.search("missing|insufficient", verdict)):
        yield blocker(
            "missing",
            f"Too much of it is missing to open it: {absent or 'a device that ZFS cannot name'}.",
            "Attach all of its disks, unlock those with LUKS, and check cables and power.",
        )
    elif "metadata is corrupted" in pool.status or "corrupted data" in verdict:
        yield warning(
            "damaged",
            "Its metadata is damaged, so it will probably not open as it is.",
            "Write nothing, and make images of the disks if you can. Check cables and try again. "
            "The last resort is a rewind, which gives up the latest writes.",
        )


def explain_import_error(text: str) -> str:
    if "more than one matching pool" in text:
        return "Several pools have that name. Choose one by its GUID."
    if "in use from another system" in text:
        last = re.search(r"Last access(?:ed)? by (.*)", text)
        where = last[1] if last else "another machine"
        return f"It was last used by {where}, and not exported. Writing to it takes --force."
    if "unsupported" in text and "feature" in text:
        return f"It uses features that this machine's ZFS lacks. {_NEWER_ZFS}\n{text.strip()}"
    return text.strip()

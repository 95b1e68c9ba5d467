"""Whether the files fit on a shared disk a second time."""

from collections.abc import Iterator

from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.layout import Layout
from zinstall.model.survey import Survey
from zinstall.model.text import size_text, some_of
from zinstall.planner.storage.partitions import root_pool_room

# How much of what the samples saved is counted on. They are compressed with zlib's lightest level.
_TRUST = {"zstd-fast": 0.5, "zstd": 0.9, "gzip": 0.9, "lz4": 0.5, "on": 0.5, "lzjb": 0.3}


def estimate_findings(layout: Layout, used: int) -> Iterator[Finding]:
    if used > (room := root_pool_room(layout)):
        yield warning(
            "nearly-full",
            f"The files take {size_text(used)}, and the pool holds {size_text(room)}, so they fit "
            "only if they compress well.",
            "The scan decides that, before anything is changed. `zinstall plan --scan` runs it.",
        )


def _trust(layout: Layout) -> float:
    """That of the weakest compression among the datasets."""
    settings = (layout.root_pool.properties, *(dataset.properties for dataset in layout.datasets))
    chosen = filter(None, (each.get("compression") for each in settings))
    return min(_TRUST.get(name, _TRUST.get(name.partition("-")[0], 0)) for name in chosen)


def fitting_findings(layout: Layout, plain: int, survey: Survey) -> Iterator[Finding]:
    """`plain` is what the files need without compression."""
    needed, room = max(plain - int(survey.compressible * _trust(layout)), 1), root_pool_room(layout)
    figures = (
        f"the files need {size_text(plain)}, or about {size_text(needed)} compressed, and the "
        f"pool holds {size_text(room)}"
    )
    folders = some_of([f"{at or '/'} ({size_text(n)})" for at, n in survey.largest.items()], 6)
    if needed > room:
        yield blocker(
            "too-small",
            f"The files do not fit twice: {figures}.",
            f"Free or exclude {size_text((needed - room) * plain / needed)}. The largest folders "
            f"are {folders}.",
        )
    elif needed > room * 0.8:
        advice = f"ZFS slows down as it fills. The largest folders are {folders}."
        yield warning("nearly-full", f"The pool will be over 80% full: {figures}.", advice)
    else:
        yield note("fits-twice", f"There is room for both systems: {figures}.")

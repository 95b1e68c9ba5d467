"""The journal for a state folder that is more open than the files which the run names."""

from collections.abc import Collection, Iterable
from posixpath import join

from zinstall.model.journal import Journal, Private
from zinstall.model.leftovers import Leftover
from zinstall.model.paths import enclosing

_NAME = "(name not kept)"
_OF_FILES = ("hidden", "excluded", "lost", "newer")


def without_found_names(journal: Journal, typed: Collection[str]) -> Journal:
    """Each leaves a stand-in in its filesystem, so that no disk seems free of leftovers.

    `typed` has the exclusions of the answers, which a resumed run needs before it has a pool.
    """
    if (private := journal.private) is None:
        return journal.public()
    mounts, typed = set(journal.origin.copied_mounts), set(typed)
    return journal.public().but(
        private=private.but(
            selection=private.selection.but(exclude=_cut(private.selection.exclude, mounts, typed)),
            accepted=_cut(private.accepted, mounts),
            left_behind=_cut(private.left_behind, mounts),
            findings=(),
            leftovers=private.leftovers and nameless_leftovers(private.leftovers, mounts),
        )
    )


def nameless_leftovers(
    leftovers: Iterable[Leftover], mounts: Collection[str]
) -> tuple[Leftover, ...]:
    return tuple(
        each.but(names=_cut(each.names, mounts)) if each.kind in _OF_FILES else each
        for each in leftovers
    )


def _cut(
    paths: Iterable[str], mounts: Collection[str], but: Collection[str] = ()
) -> tuple[str, ...]:
    places = (p if p in but else join(enclosing(p, mounts) or "/", _NAME) for p in paths)
    return tuple(dict.fromkeys(places))


def with_names_again(private: Private, in_pool: Private) -> Private:
    def joined(first: Iterable[str], second: Iterable[str]) -> tuple[str, ...]:
        return tuple(path for path in dict.fromkeys((*first, *second)) if not path.endswith(_NAME))

    codes = {finding.code for finding in private.findings}
    exclude = joined(private.selection.exclude, in_pool.selection.exclude)
    return private.but(
        selection=private.selection.but(exclude=exclude),
        accepted=joined(private.accepted, in_pool.accepted),
        findings=(*(f for f in in_pool.findings if f.code not in codes), *private.findings),
    )

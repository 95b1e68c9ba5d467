from collections.abc import Iterable

from textual.widget import Widget
from textual.widgets import Static

from screens.convert.suggestions import change_what_is_copied
from screens.kit.page import Form, Scroller
from screens.kit.text import CAUTION, text
from screens.kit.widgets import Picker
from screens.session import Session
from zinstall.model.paths import is_within_any
from zinstall.model.plan import MountPlan
from zinstall.model.systems import SYSTEM_MOUNTS
from zinstall.model.text import size_text, some_of
from zinstall.planner.source.mounts import plan_mounts

_MOST_FIXED = 5
_MEANINGS = {
    "copy": "Its files are copied into the pool.",
    "keep": "It stays where it is, and the new system mounts it as before.",
    "skip": "It is not copied, and the new system does not mount it.",
}


class FilesystemsPage(Form):
    HEADING = "Filesystems"

    def body(self) -> Iterable[Widget]:
        mounts = plan_mounts(self.session.machine, self.session.answers.source)
        stored = [mount for mount in mounts if not mount.virtual]
        fixed = [m.target for m in stored if m.treatment == "skip" and not m.choices]
        counted_only = set(fixed if len(fixed) > _MOST_FIXED else ()) - _unmounted(self.session)
        stored = [mount for mount in stored if mount.target not in counted_only]
        width = min(max((len(mount.target) for mount in stored), default=0) + 4, 34)
        places = {mount.target for mount in mounts if mount.virtual}
        virtual = [p for p in sorted(places) if not is_within_any(p, places - {p})]
        skipped = {
            "These are on no disk, and so are skipped": virtual,
            "These cannot be copied or kept, and so are skipped": sorted(counted_only),
        }
        yield Static(
            text("Each filesystem is copied to the pool, kept where it is, or skipped."),
            classes="intro",
        )
        if unopened := [
            m.target for m in stored if m.target in _unmounted(self.session) and m.choices
        ]:
            caution = (
                f"These could not be opened, and so are not copied: {some_of(unopened)}. "
                "Choose keep or skip for each."
            )
            yield Static(text((caution, CAUTION)), classes="intro")
        yield Scroller(
            *(_row(mount, width) for mount in stored),
            *(
                Static(text(f"\n{why}: {some_of(named, 2)}"))
                for why, named in skipped.items()
                if named
            ),
        )

    def keep(self) -> str | None:
        session = self.session
        chosen = {picker.name or "": picker.value for picker in self.query(Picker)}
        # Only departures from the default are kept, so a saved file suits a similar machine.
        source = session.answers.source.but(mounts={})
        for target, treatment in chosen.items():
            planned = next(m for m in plan_mounts(session.machine, source) if m.target == target)
            departs = treatment != planned.treatment and treatment in planned.choices
            # What could not be opened is left behind only on the user's word, default or not.
            if departs or target in _unmounted(session):
                source = source.but(mounts={**source.mounts, target: treatment})
            elif treatment != planned.treatment:
                return (
                    f"{target} cannot be copied, since the filesystem that it is mounted in is not."
                )
        change_what_is_copied(session, mounts=source.mounts)
        return None


class UnopenedFilesystemsPage(FilesystemsPage):
    """On the way to the summary, when no default may be taken for granted."""

    @classmethod
    def applies(cls, session: Session) -> bool:
        return bool(_unmounted(session))


def _unmounted(session: Session) -> set[str]:
    rescue = session.machine.rescue
    return set(rescue.unmounted if rescue else ()) - set(SYSTEM_MOUNTS)


def _row(mount: MountPlan, width: int) -> Picker:
    used = f", {size_text(mount.used)}" if mount.used else ""
    choices: dict[str, str] = {choice: _MEANINGS[choice] for choice in mount.choices}
    return Picker(
        mount.target,
        choices or {mount.treatment: f"You cannot change this one ({mount.reason})."},
        mount.treatment,
        name=mount.target,
        detail=f"{mount.filesystem}{used}: {mount.reason}",
        width=width,
    )

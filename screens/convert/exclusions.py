from collections.abc import Iterable

from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from screens.convert.suggestions import change_what_is_copied
from screens.kit.page import Form, Scroller
from screens.kit.text import heading, lines, text
from screens.kit.widgets import Entry, Field
from zinstall.model.names import check_path
from zinstall.model.paths import is_within_any
from zinstall.model.text import printable
from zinstall.planner.source.essentials import exclusion_findings


class ExclusionsPage(Form):
    HEADING = "Paths to leave out"
    KEYS = "Enter add the path, or go back when the line is empty   Esc back"

    def body(self) -> Iterable[Widget]:
        yield Static(
            text("Excluded files and folders stay in the old system only. Most people need none."),
            classes="intro",
        )
        yield Field(
            "Path to exclude",
            Entry(
                "",
                "Type a whole path, such as /srv/old, without wildcards. To take a path off the "
                "list, type it again.",
                "path",
            ),
        )
        yield Scroller(Static(self._listing(), id="listing"))

    def _listing(self) -> Content:
        paths = self.session.answers.source.exclude
        return lines(
            "", heading("Excluded"), *(f"  {printable(path)}" for path in paths or ["nothing"])
        )

    def keep(self) -> None:
        pass

    def action_submit(self) -> None:
        entry = self.query_one(Entry)
        if not entry.value.strip():
            self.go_on()
            return
        try:
            path = check_path(entry.value.strip())
        except ValueError as error:
            self.complain(f"That cannot be used: {error}.")
            return
        if essential := next(exclusion_findings((path,)), None):
            self.complain(essential.message)
            return
        source = self.session.answers.source
        paths = (
            tuple(p for p in source.exclude if p != path)
            if path in source.exclude
            else (*source.exclude, path)
        )
        mounts = {
            m: how
            for m, how in source.mounts.items()
            if how != "copy" or not is_within_any(m, paths)
        }
        change_what_is_copied(self.session, exclude=paths, mounts=mounts)
        entry.clear()
        self.query_one("#listing", Static).update(self._listing())

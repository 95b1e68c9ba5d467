"""The saved states of the running system, and the earlier versions of its files."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from screens.backend import EnvironmentBackend
from screens.kit.choices import Way
from screens.kit.guide import Guide
from screens.kit.prompt import Prompt
from screens.kit.text import CAUTION, heading, lines, text
from screens.kit.wait import WaitPage
from zinstall.model.environments import Comparison, Rollback, SavedState, Version
from zinstall.model.text import printable
from zinstall.planner.environments import wording

_TITLE = "Snapshots and rollback"
_MOST_SHOWN = 500
_INTRO = (
    "A snapshot saves the system, which is the root and /boot together. A rollback makes a boot "
    "environment from one, and has that start instead. Your home folders and logs stay current, "
    "and the state that you leave is kept."
)
_IS_OFF = "The system is not saved before apt runs, so an upgrade cannot be undone."


class EnvironmentGuide(Guide):
    @property
    def _backend(self) -> EnvironmentBackend:
        assert self.session.environments
        return self.session.environments

    def start(self) -> None:
        is_on, home = self._backend.is_enabled, self.session.navigator.go_home
        ways: dict[str, Way] = {
            "Roll back, or compare, keep or destroy a saved state": self._list,
            "Save the system now": self._ask_name,
            "Get back an earlier version of a file or folder": self._ask_path,
        }
        if is_on:
            ways["Stop saving the system before apt runs"] = self._disable
        else:
            ways["Turn on boot environments..."] = self._offer_enabling
        words = text(_INTRO) if is_on else lines(_INTRO, "", text((_IS_OFF, CAUTION)))
        self.offer(_TITLE, words, ways | {"Home": home}, home)

    def _change(self, work: Callable[[WaitPage], Awaitable[object]], result: str) -> None:
        self.wait(_TITLE, work, lambda _: self._tell(result), self.start, changes_things=True)

    def _tell(self, result: str) -> None:
        self.offer(_TITLE, text(result), {"Go on": self.start, "Quit": self.app.exit}, self.start)

    def _ask(self, words: str, label: str, then: Callable[[str], None], needed: bool) -> None:
        typed = []

        def accept(line: str) -> str | None:
            typed.append(line)
            return "Type one, or press Esc." if needed and not line else None

        prompt = Prompt(self.session, _TITLE, text(words), label, accept, lambda: then(typed[-1]))
        self.app.push_screen(prompt)

    def _confirm(self, rows: Iterable[str], phrase: str, go: Way) -> None:
        def accept(line: str) -> str | None:
            return None if line.split() == phrase.split() else f'Type "{phrase}", or press Esc.'

        words = lines(*(text((r, CAUTION)) if r.startswith("Caution") else r for r in rows))
        self.start()
        self.app.push_screen(Prompt(self.session, _TITLE, words, f'Type "{phrase}"', accept, go))

    def _offer_enabling(self) -> None:
        words = lines(
            "The system will be saved before each run of apt, GRUB will offer those states, and "
            "an upgrade that does not boot will be undone by itself.",
            "",
            f"The first time, {wording.SET_UP_TEXT} That takes a few minutes.",
        )
        go = partial(
            self._change, lambda page: self._backend.enable(page.show_line), wording.ENABLED_TEXT
        )
        self.offer(_TITLE, words, {"Turn them on": go, "Back": self.start}, self.start)

    def _disable(self) -> None:
        self._change(lambda _: self._backend.disable(), wording.DISABLED_TEXT)

    def _ask_name(self) -> None:
        def take(name: str) -> None:
            def done(state: SavedState) -> None:
                self._tell(f"The system is saved as {state.name}.")

            self.wait(_TITLE, lambda _: self._backend.take(name or None), done, self.start, True)

        self._ask("Without a name, the snapshot is named after the time.", "Name", take, False)

    def _list(self) -> None:
        def show(states: list[SavedState]) -> None:
            ways = {wording.state_line(s): partial(self._describe, s) for s in reversed(states)}
            words = text("Choose a saved state. The newest is first.")
            self.offer(_TITLE, words, {**ways, "Back": self.start}, self.start)

        self.wait(_TITLE, lambda _: self._backend.states(), show, self.start)

    def _describe(self, state: SavedState) -> None:
        ways: dict[str, Way] = {}
        if state.running:
            ways["Make it the one that boots..."] = partial(self._weigh, state, False)
        else:
            if not state.why_not:
                ways["Roll back to it..."] = partial(self._weigh, state, False)
                ways["Try it for one boot..."] = partial(self._weigh, state, True)
            ways["Compare it with the present"] = partial(self._compare, state)
        ways["No longer keep it for good" if state.kept else "Keep it for good"] = partial(
            self.wait,
            _TITLE,
            lambda _: self._backend.keep(state.path, not state.kept),
            lambda _: self._list(),
            self._list,
        )
        if not (state.running or state.default or state.kept):
            ways["Destroy it..."] = partial(self._destroy, state)
        obstacle = text((state.why_not, CAUTION))
        words = lines(heading(state.name), *wording.state_details(state), obstacle)
        self.offer(_TITLE, words, ways | {"Back": self._list}, self._list)

    def _weigh(self, state: SavedState, once: bool) -> None:
        def confirm(rollback: Rollback) -> None:
            go = partial(
                self._change,
                lambda page: self._backend.roll_back(rollback, page.show_line),
                wording.rolled_back_text(rollback),
            )
            self._confirm(wording.rollback_lines(rollback), "roll back", go)

        self.wait(_TITLE, lambda _: self._backend.weigh(state.path, once), confirm, self._list)

    def _compare(self, state: SavedState) -> None:
        back = partial(self._describe, state)

        def show(comparison: Comparison) -> None:
            rows = wording.comparison_lines(comparison, _MOST_SHOWN)
            self.offer(_TITLE, lines(*rows), {"Back": back}, back)

        self.wait(_TITLE, lambda _: self._backend.compare(state.path), show, back)

    def _destroy(self, state: SavedState) -> None:
        def confirm(along: list[str]) -> None:
            result = f"{state.name} is destroyed."
            go = partial(self._change, lambda _: self._backend.destroy(state.path), result)
            self._confirm([wording.destroying_text(state.name, along)], "destroy", go)

        self.wait(_TITLE, lambda _: self._backend.destroy(state.path, True), confirm, self._list)

    def _ask_path(self) -> None:
        def look(path: str) -> None:
            show = partial(self._show_versions, path)
            self.wait(_TITLE, lambda _: self._backend.versions(path), show, self.start)

        self._ask(
            "Give the full path of the file or folder. It may be deleted.", "Path", look, True
        )

    def _show_versions(self, path: str, versions: list[Version]) -> None:
        def restore(version: Version) -> None:
            def done(copy: str) -> None:
                self._tell(f"That version is now at {printable(copy)}.")

            restoring = partial(self._backend.restore, path, version.snapshot)
            self.wait(_TITLE, lambda _: restoring(), done, self.start, changes_things=True)

        newest_first = versions[::-1]
        rows = zip(wording.version_table(newest_first)[1:], newest_first, strict=True)
        ways = {row: partial(restore, version) for row, version in rows}
        words = text(
            f"Choose a version of {printable(path)} to copy back. Nothing is overwritten: if the "
            "path exists, the copy is put beside it."
            if versions
            else f"No snapshot holds {printable(path)}."
        )
        self.offer(_TITLE, words, {**ways, "Back": self.start}, self.start)

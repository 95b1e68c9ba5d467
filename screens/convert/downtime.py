import re
from collections.abc import Iterable

from textual.widget import Widget
from textual.widgets import Static

from screens.kit.page import Form
from screens.kit.text import text
from screens.kit.widgets import Entry, Field, Picker
from zinstall.model.answers import RunOptions
from zinstall.model.names import UNIT_NAME
from zinstall.model.sizes import is_size_or_empty
from zinstall.model.transfer import WORKERS
from zinstall.planner.checks.choices import rescue_obstacle

_SWITCH = (
    "Nothing is stopped while the new system is prepared. The final pass runs during one reboot, "
    "at a moment that you choose afterwards."
)
_SERVICES = "zinstall stops the services that write. SSH, the network and your login stay up."
_RESCUE = (
    "zinstall pauses, so that you can enter systemd's rescue mode with `systemctl rescue` and "
    "resume there. That is the quietest way, but it has no network."
)
_WRITERS = {
    "ask": "If a program still writes files other than logs and caches, zinstall waits and asks.",
    "continue": (
        "zinstall names the programs that still write, and goes on. Their files may be copied "
        "half-changed."
    ),
}
_VERIFY = {
    "content": (
        "Every byte of the copy is compared with the original. Nearly all of that is done before "
        "the services stop."
    ),
    "metadata": (
        "Only the files' sizes, times, owners and attributes are compared. That is quicker, but "
        "misses wrong contents."
    ),
}
_WORKERS = (
    f"Type how many processes copy side by side, up to {WORKERS[-1]}. If you leave it empty, "
    "their number follows the processor and the disks. A spinning old disk gets just one."
)
_LIMIT = (
    "To keep the machine usable, type the most to copy in a second, such as 20M. The limit does "
    "not apply to the final pass."
)
_VERIFY_IDLE = _VERIFY | {"content": "Every byte of the copy is compared with the original."}
_RESTART = {
    "no": (
        "The services stay stopped until you reboot, so that they write nothing that the copy "
        "would lack."
    ),
    "yes": (
        "The services start again when the conversion ends. What they write from then on stays "
        "in the old system."
    ),
}


class DowntimePage(Form):
    HEADING = "The final pass"

    def body(self) -> Iterable[Widget]:
        yield from self._verification_only() if self.session.machine.rescue else self._all_rows()
        options = self.session.answers.run
        workers = str(options.chosen_workers or "")
        yield Field("Workers", Entry(workers, _WORKERS, "workers", when_empty="automatic"))
        limit = options.bandwidth_limit or ""
        yield Field("Speed limit", Entry(limit, _LIMIT, "limit", when_empty="none"))

    def _verification_only(self) -> Iterable[Widget]:
        yield Static(
            text(
                "The system is not running, so nothing has to be stopped. "
                "When the copy is made, it is compared with the original."
            ),
            classes="intro",
        )
        yield Picker("Verify", _VERIFY_IDLE, self.session.answers.run.verify, "verify")

    def _all_rows(self) -> Iterable[Widget]:
        options, obstacle = self.session.answers.run, rescue_obstacle(self.session.machine)
        yield Static(
            text(
                "Most files are copied while the system runs. A final pass then copies the last "
                "changes. So that they arrive whole, the system is first made quiet, which means "
                "that programs stop writing."
            ),
            classes="intro",
        )
        ways = {"switch": _SWITCH} | (
            {"services": f"{_SERVICES} Rescue mode is not offered: {obstacle}."}
            if obstacle
            else {"services": _SERVICES, "rescue": _RESCUE}
        )
        yield Picker(
            "Make it quiet by",
            ways,
            options.quiesce if options.quiesce in ways else "switch",
            "quiesce",
        )
        yield Field(
            "Also keep running",
            Entry(
                " ".join(options.keep_running),
                "Name the systemd units that must not be stopped, such as nginx.service, with "
                "spaces between them.",
                "keep",
                when_empty="nothing",
            ),
        )
        yield Picker("If others write", _WRITERS, options.writers, "writers")
        yield Picker("Verify", _VERIFY, options.verify, "verify")
        yield Picker(
            "Restart services", _RESTART, "yes" if options.restart_services else "no", "restart"
        )

    def on_mount(self) -> None:
        self._show_what_applies()

    def on_picker_changed(self, event: Picker.Changed) -> None:
        self._show_what_applies()

    def _show_what_applies(self) -> None:
        """A switch stops no services. An answer about them stays in sight once it is given."""
        if self.session.machine.rescue:
            return
        stops, pickers = self.value("quiesce") != "switch", {p.name: p for p in self.query(Picker)}
        self.query(Field).first().display = stops or bool(self.value("keep"))
        for name, default in (("writers", RunOptions().writers), ("restart", "no")):
            picker = pickers[name]
            picker.display = stops or picker.value != default or picker.has_focus

    def keep(self) -> str | None:
        problems = self._keep_quiet(), self._keep_workers(), self._keep_limit()
        return next(filter(None, problems), None)

    def _keep_workers(self) -> str | None:
        workers = self.value("workers").strip()
        if workers and workers not in map(str, WORKERS):
            return f"Workers must be a number from 1 to {WORKERS[-1]}, or empty."
        self.session.answer("run", workers=int(workers) if workers else "auto")
        return None

    def _keep_limit(self) -> str | None:
        limit = self.value("limit").strip()
        if not is_size_or_empty(limit):
            return "The speed limit needs its unit, such as 20M."
        self.session.answer("run", bandwidth_limit=limit or None)
        return None

    def _keep_quiet(self) -> str | None:
        if self.session.machine.rescue:
            self.session.answer("run", verify=self.value("verify"))
            return None
        values = {name: self.value(name) for name in ("quiesce", "writers", "verify")}
        self.session.answer("run", **values, restart_services=self.value("restart") == "yes")
        units = self.value("keep").replace(",", " ").split()
        if wrong := [unit for unit in units if not re.fullmatch(UNIT_NAME, unit)]:
            return f"{wrong[0]} is not a full unit name, such as nginx.service."
        self.session.answer("run", keep_running=tuple(units))
        return None

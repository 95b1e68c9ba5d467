import re
from collections.abc import Iterable

from textual.widget import Widget
from textual.widgets import Static

from screens.kit.page import Form
from screens.kit.text import text
from screens.kit.widgets import Entry, Field, Picker
from zinstall.model.names import UNIT_NAME
from zinstall.model.sizes import is_size_or_empty
from zinstall.model.transfer import WORKERS
from zinstall.planner.checks.choices import rescue_obstacle

_SERVICES = "Stops the services that write. SSH, the network and your login stay up."
_RESCUE = (
    "Pauses so that you can run `systemctl rescue` and resume there. The quietest, with no network."
)
_WRITERS = {
    "ask": "Stops and asks if anything still writes files other than logs and caches.",
    "continue": "Names them and goes on. Their files may be copied half-changed.",
}
_VERIFY = {
    "content": "Compares every byte on both disks, nearly all before the services stop.",
    "metadata": "Only sizes, times, owners and attributes. Quicker, but misses wrong contents.",
}
_WORKERS = (
    f"How many rsyncs copy side by side, up to {WORKERS[-1]}. "
    "Left empty, one for each core, or just one if the source is a spinning disk."
)
_LIMIT = (
    "The most to copy in a second, such as 20M, to keep the machine usable. Not for the final pass."
)
_VERIFY_IDLE = _VERIFY | {"content": "Compares every byte on both sides."}
_RESTART = {
    "no": "They stay stopped, so nothing new is left behind before you reboot.",
    "yes": "Starts them at the end. What they write from then on stays on the old disk.",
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
                "Most of the copy is made while the system runs. "
                "Then it is made quiet, so that the last changes arrive whole."
            ),
            classes="intro",
        )
        ways = (
            {"services": f"{_SERVICES} Rescue mode is not offered: {obstacle}."}
            if obstacle
            else {"services": _SERVICES, "rescue": _RESCUE}
        )
        yield Picker(
            "Make it quiet by",
            ways,
            options.quiesce if options.quiesce in ways else "services",
            "quiesce",
        )
        yield Field(
            "Also keep running",
            Entry(
                " ".join(options.keep_running),
                "Units to leave alone, separated by spaces, such as nginx.service.",
                "keep",
                when_empty="nothing",
            ),
        )
        yield Picker("If others write", _WRITERS, options.writers, "writers")
        yield Picker("Verify", _VERIFY, options.verify, "verify")
        yield Picker(
            "Restart services", _RESTART, "yes" if options.restart_services else "no", "restart"
        )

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

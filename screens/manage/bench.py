from functools import partial

from screens.backend import SpeedBackend
from screens.kit.choices import Way
from screens.kit.guide import Guide
from screens.kit.text import STRONG, hanging, lines, text
from screens.kit.wait import WaitPage
from zinstall.model.errors import EXPLAINABLE, explain
from zinstall.model.paths import SCRATCH_PARENT
from zinstall.model.speed import Measurement
from zinstall.planner.text import speed

_TITLE = "Disk speed"
_ABOUT = (
    "The benchmark program fio reads and writes at random in a scratch folder in "
    f"{SCRATCH_PARENT}, which is removed afterwards. Measure before the conversion and after it, "
    "to see both side by side. Other work on the disk slows down meanwhile, and lowers the "
    "figures.\n\n"
    "Each test is named for its block size and the number of jobs that run at once. In those "
    "with fsync, a job waits for each write to reach the disk."
)


class BenchGuide(Guide):
    @property
    def _backend(self) -> SpeedBackend:
        assert self.session.speed
        return self.session.speed

    def start(self) -> None:
        home = self.session.navigator.go_home
        try:
            saved = self._backend.saved()
        except EXPLAINABLE as error:
            self.trouble(explain(error), home)
            return
        ways: dict[str, Way] = {
            "Measure quickly: about a minute": partial(self._measure, True),
            "Measure in full: about ten minutes": partial(self._measure, False),
        }
        if saved:
            ways["Show the saved results"] = partial(self._show, saved)
        install = [] if self._backend.has_fio else ["", "fio is missing, and is installed first."]
        self.offer(_TITLE, lines(_ABOUT, *install), ways | {"Home": home}, home)

    def _measure(self, quick: bool) -> None:
        async def work(page: WaitPage) -> tuple[Measurement, ...]:
            if not self._backend.has_fio:
                page.show_line("Installing fio")
                await self._backend.install_fio()
            await self._backend.measure(SCRATCH_PARENT, quick, page.show_line)
            return self._backend.saved()

        self.wait(_TITLE, work, self._show, self.start)

    def _show(self, saved: tuple[Measurement, ...]) -> None:
        runs = speed.compared(saved)
        header, *table = speed.table_lines(runs)
        words = lines(
            *(*speed.bar_lines(runs), ""),
            *(hanging(caveat, "Note: ") for caveat in speed.caveats(runs)),
            "",
            text((header, STRONG)),
            *(*table, "", *speed.heading_lines(runs)),
        )
        self.offer(_TITLE, words, {"Back": self.start}, self.start)

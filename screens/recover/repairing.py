from functools import partial

from textual.content import Content

from screens.kit.choices import Way
from screens.kit.text import BAD, CAUTION, GOOD, lines, text
from screens.recover.guide import RecoveryGuide
from zinstall.model.recovery import Fault, RecoveryJournal

_TITLE = "Check and repair the boot"


class Repairing(RecoveryGuide):
    def start(self, journal: RecoveryJournal, back: Way) -> None:
        def audit(boots_here: bool) -> None:
            show = partial(self._show, journal, boots_here, back)
            self.wait("Auditing the boot", lambda _: self.backend.audit(boots_here), show, back)

        words = text(
            "Where will this disk boot? If it stays in this machine, as after a change of "
            "motherboard, a repair can give it a boot entry in the firmware. If it goes into "
            "another machine, this one's firmware is left alone."
        )
        ways = {
            "In another machine": partial(audit, False),
            "In this machine": partial(audit, True),
        }
        self.offer(_TITLE, words, ways, back)

    def _show(
        self, journal: RecoveryJournal, boots_here: bool, back: Way, faults: list[Fault]
    ) -> None:
        rows, ways = list(map(_fault_text, faults)), dict[str, Way]()
        if not faults:
            rows = [text(("The audit finds nothing wrong with the boot.", GOOD))]
        elif not journal.opening.options.write:
            rows.insert(
                0, text(("To repair this, release the pool and open it for writing.", CAUTION))
            )
        elif any(fault.repairable for fault in faults):
            words = text(("The boot is repaired, and passes the audit.", GOOD))
            done = partial(self.offer, _TITLE, words, {"Go on": back}, back)
            repair = partial(self.backend.repair, faults, boots_here)
            ways["Take a snapshot, and repair the boot"] = partial(
                self.perform, "Repairing", repair, done, back
            )
        self.offer(_TITLE, lines(*rows), ways | {"Back": back}, back)


def _fault_text(fault: Fault) -> Content:
    remedy = f"  {'Repair' if fault.repairable else 'By hand'}: {fault.remedy}"
    return lines(text(("Wrong: ", BAD), fault.message), remedy)

"""From the list of pools to one that is mounted."""

from functools import partial

from screens.kit.choices import Way
from screens.kit.text import CAUTION, finding_text, heading, lines, text
from screens.recover.guide import RecoveryGuide
from screens.recover.opened import Opened
from zinstall.model.errors import EXPLAINABLE, explain
from zinstall.model.finding import blockers
from zinstall.model.journal import Question
from zinstall.model.pools import FoundPool, PoolScan
from zinstall.model.recovery import ROOT, MountOptions
from zinstall.model.text import some_of
from zinstall.planner.recovery.opening import boot_pool_of
from zinstall.planner.recovery.states import READ_ONLY_CODES, pool_findings
from zinstall.planner.recovery.wording import pool_lines

DEFAULT_FOLDER = "/mnt/recovered"


class Opening(RecoveryGuide):
    def start(self) -> None:
        home = self.session.navigator.go_home
        try:
            journal = self.backend.journal()
        except EXPLAINABLE as error:
            self.trouble(explain(error), home)
            return
        if journal:
            Opened(self.app, self.session).show()
        else:
            self.wait("Looking for pools", lambda _: self.backend.scan(), self._list, home)

    def _list(self, scan: PoolScan) -> None:
        companions = [boot_pool_of(scan, pool) for pool in scan.pools if not pool.is_for_boot]
        back = partial(self._list, scan)
        ways: dict[str, Way] = {
            f"{pool.name}  {pool.state}  on {some_of(list(pool.disks), 3)}  GUID {pool.guid}": (
                partial(self._describe, pool, back)
            )
            for pool in scan.pools
            # One in trouble may have to be opened by itself.
            if pool not in companions or pool.state != "ONLINE"
        }
        rows = [
            text(
                "A pool is ZFS's storage on one or more disks, and its GUID is the number that "
                "identifies it. Choose the pool to open. So far, its disks have only been read."
            )
            if scan.pools
            else text(
                ("No pool can be imported (opened). ", CAUTION),
                "This machine's own pools are not listed.",
            ),
            text(""),
            *(text(("Warning: ", CAUTION), problem) for problem in scan.problems),
        ]
        if scan.locked:
            locked = f"Locked: {some_of(scan.locked)}. A pool may be inside."
            rows.append(text((locked, CAUTION)))
            ways["Enter a passphrase..."] = partial(self.locked, locked, self.start, back)
        ways["Look again"] = self.start
        self.offer("Recover a pool", lines(*rows), ways, self.session.navigator.go_home)

    def _describe(self, pool: FoundPool, back: Way) -> None:
        findings, ways = pool_findings(pool), dict[str, Way]()
        options = MountOptions(pool=pool.guid, at=DEFAULT_FOLDER)
        verb = "Try" if blockers(findings) else "Open"
        ways[f"{verb} it read-only: nothing on the disk changes"] = partial(self._place, options)
        if not blockers(findings) and all(f.code not in READ_ONLY_CODES for f in findings):
            promise = (
                ": I know that no other machine is using it now" if pool.used_elsewhere else ""
            )
            writable = options.but(write=True, force=pool.used_elsewhere)
            ways[f"Open it for writing{promise}"] = partial(self._place, writable)
        words = lines(heading(pool.name), *pool_lines(pool), "", *map(finding_text, findings))
        self.offer("The pool", words, ways | {"Choose another pool": back}, back)

    def _place(self, options: MountOptions) -> None:
        self.ask_folder(options.at, lambda at: self._mount(options.but(at=at)))

    def _mount(self, options: MountOptions) -> None:
        self.perform(
            "Opening the pool",
            partial(self.backend.mount, options),
            Opened(self.app, self.session).show,
            self._give_up,
            partial(self._ask, options),
        )

    def _ask(self, options: MountOptions, question: Question) -> None:
        def answer(key: str) -> None:
            change = {ROOT: key} if question.key == ROOT else {key.replace("-", "_"): True}
            self._mount(options.but(**change))

        answers: dict[str, Way] = {
            choice.text: partial(answer, choice.key) for choice in question.choices
        }
        leave: dict[str, Way] = {"Leave it closed": self._give_up}
        ways = {**answers, **leave} if question.key == ROOT else {**leave, **answers}
        self.offer(
            "Your decision", lines(question.text, "", *question.details), ways, self._give_up
        )

    def _give_up(self) -> None:
        self.perform("Closing", self.backend.release, self.start, self.session.navigator.go_home)

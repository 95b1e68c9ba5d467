"""The durable record of a run."""

from operator import not_
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints

from zinstall.model.base import Frozen
from zinstall.model.finding import Finding
from zinstall.model.job import AS_TABLE, UNDER_LAYOUT, Job, Workflow, far_side_of
from zinstall.model.layout import Layout
from zinstall.model.leftovers import Leftover
from zinstall.model.names import AbsolutePath, Guid, PoolGuid, PoolName, UnitName
from zinstall.model.origin import Origin
from zinstall.model.plan import Selection
from zinstall.model.switch import LastSwitch

# Part of the format: a journal that lacks one of these is damaged. It may lack later additions.
FIRST_STEPS: dict[Workflow, tuple[str, ...]] = {
    "convert": (
        *("prerequisites", "partition", "pools", "datasets", "copy", "quiesce", "final-copy"),
        *("verify", "boot", "audit", "snapshot", "export"),
    ),
    "attach": (
        *("prerequisites", "partition", "encrypt", "swap", "initramfs", "pools", "resilver"),
        "boot",
    ),
    "backup": (
        *("prerequisites", "partition", "pools", "check", "snapshot", "replicate", "verify"),
        *("prune", "export"),
    ),
    "restore": (
        *("prerequisites", "partition", "pools", "receive", "datasets", "boot", "audit", "export"),
    ),
    "reclaim": ("loader", "retire"),
    "grow": ("grow",),
}
ONLY_FOR_DISKS = ("partition", "pools", "export")
"""The steps that a backup over SSH does without."""
_CHECKS = ("prerequisites", "loader")
# Questions that belong to no node, and that a request answers with a field of its own.
PASSPHRASE, SOURCE_PASSPHRASE, BOOTED = "passphrase", "source-passphrase", "booted"
REBOOT = "reboot"
"""The question of a run that goes on after the machine is restarted."""
State = Literal["pending", "running", "done", "failed", "interrupted", "waiting", "stale"]


class Choice(Frozen):
    key: str
    text: str


class Question(Frozen):
    key: str
    text: str
    details: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """The files that an answer such as `exclude` applies to."""
    choices: tuple[Choice, ...] = ()


class NodeRecord(Frozen):
    name: str
    title: str
    state: State = "pending"
    attempts: int = 0
    seconds: float = 0
    message: str = ""
    question: Question | None = None
    rebooting_from: Annotated[str, Field(max_length=64, exclude_if=not_)] = ""
    """The boot in which it asked for a reboot. That is kept until the node is done."""

    def outdated(self) -> "NodeRecord":
        return (
            self if self.state == "pending" else self.but(state="stale", message="", question=None)
        )


class Private(Frozen):
    """Everything that can name the user's files."""

    selection: Selection = Selection()
    accepted: tuple[AbsolutePath, ...] = ()
    """Paths that could not be copied, and that the user agreed to go on without."""
    findings: tuple[Finding, ...] = ()
    leftovers: tuple[Leftover, ...] | None = None
    """What else is only on the old disks. None if no such record was kept."""
    sources: dict[str, tuple[str, ...]] = {}
    """The UUIDs under each filesystem that was copied."""
    left_behind: tuple[str, ...] = ()
    """Files that are newer on the old disk, and that the user agreed to go on without."""
    left_behind_unlisted: Annotated[int, Field(ge=0)] = 0
    """How many more of them there are."""
    is_old_system_unseen: bool = False
    """It could not be compared with its copy when one of its disks was to be erased."""
    own_output: tuple[str, ...] = ()
    """Files that zinstall's own output was sent to."""


class NodeJournal(Frozen):
    """What the engine needs of any journal."""

    version: int
    started: float
    revision: int = 0
    nodes: tuple[NodeRecord, ...]

    def node(self, name: str) -> NodeRecord:
        return next(record for record in self.nodes if record.name == name)

    def with_node(self, record: NodeRecord) -> Self:
        return self.but(nodes=tuple(record if r.name == record.name else r for r in self.nodes))

    @property
    def current(self) -> NodeRecord | None:
        """Where the run is or stopped; None when it is finished."""
        unfinished = [record for record in self.nodes if record.state != "done"]
        active = (record for record in unfinished if record.state not in ("pending", "stale"))
        return next(active, unfinished[0] if unfinished else None)

    @property
    def finished(self) -> bool:
        return self.current is None


class Journal(NodeJournal):
    version: Literal[1] = 1
    workflow: Workflow = "convert"
    run_id: Guid
    aborted: bool = False
    job: Annotated[Job, AS_TABLE, UNDER_LAYOUT]
    pool_guids: dict[PoolName, PoolGuid] = {}
    stopped_units: tuple[UnitName, ...] = ()
    quiet_boot_id: Annotated[str, StringConstraints(max_length=64)] = ""
    """The boot in which the source was made quiet. Empty once it runs again."""
    in_rescue_mode: bool = False
    goes_past_writers: bool = False
    """The user's answer, which holds until the copy is verified."""
    final_pass_began: float = 0
    switch_at: Annotated[float, Field(ge=0, le=2**32, exclude_if=not_)] = 0
    """The time that a running worker waits for."""
    is_switched: Annotated[bool, Field(exclude_if=not_)] = False
    """The copy had its final pass in a shutdown."""
    firmware_entry: Annotated[str, StringConstraints(pattern=r"^([0-9A-Fa-f]{4})?$")] = ""
    has_exclusions: bool = False
    overwritten_to: Annotated[int, Field(ge=0, exclude_if=not_)] = 0
    """How far into the disk a reclaim has come with overwriting the old system."""
    consents: tuple[str, ...] = ()
    """The refusals that the user has overruled, by their codes."""
    private: Private | None = None
    """None in the copy on the EFI partition."""

    @property
    def layout(self) -> Layout:
        return self.job.layout

    @property
    def origin(self) -> Origin:
        return self.job.origin

    @property
    def boot_guid(self) -> str:
        return self.pool_guids[self.layout.boot_pool.name]

    def services_stopped(self, boot_id: str) -> bool:
        return self.quiet_boot_id == boot_id and bool(self.stopped_units or self.in_rescue_mode)

    def with_consent(self, code: str) -> Self:
        return self.but(consents=tuple(sorted({*self.consents, code})))

    @property
    def is_prepared(self) -> bool:
        is_conversion = self.workflow == "convert" and self.origin.switches
        return is_conversion and self.finished and not self.is_switched

    @property
    def touched_disks(self) -> bool:
        return any(record.attempts for record in self.nodes if record.name not in _CHECKS)

    def has_begun(self, name: str) -> bool:
        return any(record.attempts for record in self.nodes if record.name == name)

    def has_done(self, name: str) -> bool:
        return any(record.state == "done" for record in self.nodes if record.name == name)

    @property
    def passphrase_is_new(self) -> bool:
        """Until the pool exists, a passphrase is being chosen, and is asked for twice."""
        # Only a backup over SSH has no LUKS of its own, whose passphrase would be taken over.
        is_renewed = self.workflow == "restore" and self.layout.luks and bool(far_side_of(self.job))
        return (self.workflow == "convert" or is_renewed) and not self.has_root_pool

    @property
    def has_root_pool(self) -> bool:
        return self.layout.root_pool.name in self.pool_guids

    def public(self) -> "Journal":
        nodes = tuple(record.but(message="", question=None) for record in self.nodes)
        return self.but(nodes=nodes, private=None)


class RunStatus(Frozen):
    """A journal, with what only the running machine can add to it."""

    journal: Journal
    running: bool
    services_stopped: bool
    warnings: tuple[str, ...] = ()
    """What was found damaged on the way to this journal."""
    last_switch: LastSwitch | None = None

    @property
    def state(self) -> str:
        if self.running:
            return "running"
        if self.journal.aborted:
            return "aborted"
        if self.last_switch and self.last_switch.stage == "committed":
            return "switched"
        current = self.journal.current
        if current is None:
            return "prepared" if self.journal.is_prepared else "finished"
        return "paused" if current.state in ("pending", "stale") else current.state

    @property
    def resumable(self) -> bool:
        return self.state not in ("running", "aborted", "finished", "prepared", "switched")

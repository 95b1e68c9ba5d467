"""What the copying nodes share: a pass, its check, and the user's say on files that fail."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from steps.common.target import destroying_commands, disabling_commands
from steps.convert.essentials import essential_findings
from steps.convert.restrictions import lift_restrictions
from steps.convert.run import Conversion
from steps.convert.switch.arming import check_loaders
from steps.convert.switch.set_up import review_set_up
from zinstall.engine.node import Waiting
from zinstall.model.command import Command
from zinstall.model.event import Event
from zinstall.model.finding import warning
from zinstall.model.job import Job
from zinstall.model.journal import Choice, Question
from zinstall.model.names import MAX_PATH
from zinstall.model.plan import Plan
from zinstall.model.text import counted, printable, size_text, some_of
from zinstall.model.transfer import Difference, list_options, rsync_command
from zinstall.planner.commands import RULES_FILE
from zinstall.planner.source.mount_options import restrictions
from zinstall.planner.source.volumes import plan_volumes
from zinstall.system.secrecy import is_more_open
from zinstall.system.threads import in_thread
from zinstall.transfer.passes import Copier, PassResult
from zinstall.transfer.verify import Verdict, verify

PROBLEMS = "copy-problems"
_MOST_PATHS = 2000
_MOST_LOGGED = 100
# The journal holds each path twice, and up to twelve bytes for a character.
_MOST_CHARACTERS = 400_000
_RETRY = Choice(key="retry", text="Try again")
_EXCLUDE = Choice(key="exclude", text="Exclude them, or the paths that I name")
_ACCEPT = Choice(key="accept", text="Go on with them as they are, on record")


def problem_question(key: str, text: str, problems: Sequence[Difference]) -> Question:
    sizes = accumulate(len(str(problem)) for problem in problems[:_MOST_PATHS])
    listed = problems[: max(1, sum(size <= _MOST_CHARACTERS for size in sizes))]
    return Question(
        key=key,
        text=text,
        details=tuple(map(str, listed)),
        paths=tuple(problem.path for problem in listed),
        choices=(_RETRY, _EXCLUDE, _ACCEPT),
    )


async def apply_decision(run: Conversion, key: str) -> str | None:
    """Act on the answer to a `problem_question`, if there is one, and return it."""
    if (answered := run.take_answer(key)) is None:
        return None
    question, answer = answered
    paths = (run.request.exclude or question.paths) if answer == "exclude" else question.paths
    if answer != "retry" and any(len(path) > MAX_PATH for path in paths):
        text = f"A path is over {MAX_PATH:,} characters long. Exclude a folder above it instead."
        raise Waiting(question.but(text=text))
    if answer != "retry" and (essential := await essential_findings(run.source, paths)):
        text = f"{essential[0].message} Mend or reinstall it, or choose again."
        raise Waiting(question.but(text=text))
    if answer == "exclude":
        await run.exclude(paths)
    elif answer == "accept":
        accepted = tuple(dict.fromkeys((*run.private.accepted, *paths)))
        await run.update(private=run.private.but(accepted=accepted))
        message = (
            "You accepted that these are missing or out of date in the copy: "
            f"{some_of(accepted, 20)}."
        )
        await run.remember(
            [warning("accepted", message, "`zinstall status --json` lists them all.")]
        )
    return answer


async def begin_copying(run: Conversion) -> None:
    await run.mount_target()
    await run.recover_selection()
    await apply_decision(run, PROBLEMS)
    if run.origin.switches:
        await review_set_up(run)
        await check_loaders(run)
    if run.set_up is None:
        await run.target.disable_loaders()
    for name in ("install", "copied"):
        await run.target.destroy_snapshots(name)
    await lift_restrictions(run)


async def compare(run: Conversion) -> Verdict:
    """All that has not been compared since it was copied."""
    options = run.origin.run
    check = partial(
        verify,
        workers=options.chosen_workers,
        holder=run.holder,
        accepted=run.private.accepted,
        is_read_only=run.is_frozen,
    )
    content, volumes = options.verify == "content", await run.volumes()
    report = run.outlook.for_a_comparison()
    verdict = await in_thread(
        partial(check, volumes, content, run.state.inventories, report, run.warn)
    )
    run.outlook.after_a_comparison(is_sound=not verdict.difference_count)
    return verdict


async def copy_pass(run: Conversion, activity: str, limit: int | None = None) -> PassResult:
    volumes = await run.volumes()
    sources = [volume.source for volume in volumes]
    if not run.is_frozen and await is_more_open(run.host, run.state.folder, sources):
        run.state.keep_inventories_in_memory()
    copier = Copier(
        run.host,
        run.state.inventories,
        str(run.host.path(RULES_FILE)),
        run.outlook.for_a_pass(() if run.is_frozen else volumes),
        run.warn,
        workers=run.origin.run.chosen_workers,
        bytes_per_second=limit,
        holder=run.holder,
        is_read_only=run.is_frozen,
    )
    result = await copier.copy(volumes, activity)
    if changing := result.changing[:_MOST_LOGGED]:
        listed = "\n".join(printable(str(each)) for each in changing)
        run.events.emit(Event(kind="output", text=listed))
    if result.target_full:
        text = "The target is full. These are the largest files that have not arrived."
        raise Waiting(problem_question(PROBLEMS, text, result.problems))
    if problems := [p for p in result.problems if p.path not in run.private.accepted]:
        text = f"{counted(len(problems), 'path')} could not be copied."
        raise Waiting(problem_question(PROBLEMS, text, problems))
    run.note(f"{activity}: {counted(result.files, 'file')}, {size_text(result.size)}.")
    return result


def pass_commands(job: Job, plan: Plan) -> list[Command]:
    """What `copy_pass` runs for each share of the files that it does not write itself."""
    return [
        rsync_command(volume, RULES_FILE, list_options("PATHS"))
        for volume in plan_volumes(job, plan.selection)
    ]


def beginning_commands(job: Job, plan: Plan) -> list[Command]:
    """What `begin_copying` runs on a copy that had been made bootable."""
    return [
        *disabling_commands(plan),
        *destroying_commands(job.layout, "install", "copied"),
        *restrictions(job, plan.selection, lifted=True),
    ]

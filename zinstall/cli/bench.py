import asyncio
import signal

import click

from zinstall.cli.console.output import json_option, say, say_json, say_wrapped
from zinstall.control.bench import BenchControl
from zinstall.control.runs import require_root
from zinstall.model.errors import BadInput, Failure, Refused
from zinstall.model.paths import SCRATCH_PARENT
from zinstall.planner.text import speed


@click.command()
@click.argument("folder", required=False)
@click.option("--quick", is_flag=True, help="5 s a test instead of 60, on smaller files.")
@click.option("--show", is_flag=True, help="Only show the saved results.")
@click.option("--install-missing", is_flag=True, help="Allow installing fio.")
@json_option
def bench(
    folder: str | None, quick: bool, show: bool, install_missing: bool, as_json: bool
) -> None:
    """Measure the disk under FOLDER, by default /var/tmp, and compare with an earlier run."""
    if show and (folder or quick):
        raise BadInput("--show measures nothing, so it takes neither a folder nor --quick.")
    bench_control = BenchControl()
    if not show:
        asyncio.run(_measure(bench_control, folder or SCRATCH_PARENT, quick, install_missing))
    if not (saved := bench_control.saved()):
        raise Refused("No results are saved. `zinstall bench` measures some.")
    runs = speed.compared(saved)
    if as_json:
        say_json({"runs": [run.model_dump() for run in runs], "notes": [*speed.caveats(runs)]})
        return
    for part in (speed.heading_lines, speed.table_lines, speed.bar_lines):
        say("\n".join([*part(runs), ""]))
    for caveat in speed.caveats(runs):
        say_wrapped(caveat, "note: ")


async def _measure(bench_control: BenchControl, folder: str, quick: bool, install: bool) -> None:
    if install and not bench_control.has_fio:
        require_root()
        await bench_control.install_fio()
    work = asyncio.create_task(
        bench_control.measure(folder, quick, lambda line: click.echo(line, err=True))
    )
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    try:
        await work
    except asyncio.CancelledError:
        raise Failure("Stopped. The scratch folder is removed, and nothing is saved.") from None

import sys

import click

from tests.benchmarks import copying, interface, on_zfs, sending, starting, whole
from tests.benchmarks.figures import Table

PARTS = ("interface", "starting", "system", "generated", "slow", "scale", "zfs", "whole", "sending")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--repeats", default=3, type=click.IntRange(1))
def main(parts, repeats):
    """Run these benchmarks, or all of them."""
    sys.stdout.reconfigure(line_buffering=True)
    table = Table()
    for part in parts or PARTS:
        if part == "interface":
            interface.main()
        elif part == "starting":
            starting.benchmark(table)
        elif part == "zfs":
            on_zfs.benchmark(repeats, table)
        elif part == "whole":
            whole.benchmark(repeats, table)
        elif part == "sending":
            sending.benchmark(repeats)
        else:
            copying.benchmark(part, repeats, table)
    table.show()


main()

import sys

import click

from tests.benchmarks import copying, interface, on_zfs, sending, starting

PARTS = ("interface", "starting", "system", "generated", "scale", "zfs", "sending")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--repeats", default=3, type=click.IntRange(1))
def main(parts, repeats):
    """Run these benchmarks, or all of them."""
    sys.stdout.reconfigure(line_buffering=True)
    for part in parts or PARTS:
        if part == "interface":
            interface.main()
        elif part == "starting":
            starting.main()
        elif part == "zfs":
            on_zfs.benchmark(repeats)
        elif part == "sending":
            sending.benchmark(repeats)
        else:
            copying.benchmark(part, repeats)


main()

"""Printing what was measured."""

import statistics


def show(figures, unit="s"):
    """Returns the medians."""
    for label, values in figures.items():
        each = " ".join(f"{value:.2f}" for value in values)
        print(f"  {label}: {statistics.median(values):.2f} {unit}   ({each})")
    return {label: statistics.median(values) for label, values in figures.items()}


class Table:
    """Each target beside what was measured, printed when all the benchmarks have run."""

    def __init__(self):
        self._rows = []

    def add(self, work, target, measured):
        self._rows.append((work, target, measured))

    def add_copiers(self, work, target, medians, yardstick="rsync loop"):
        """How many times as fast as the yardstick each one is."""
        ratios = (
            f"{tool} {medians[yardstick] / seconds:.2f} ({seconds:.1f} s)"
            for tool, seconds in medians.items()
        )
        self.add(work, target, ", ".join(ratios))

    def show(self):
        if self._rows:
            print("\n| Work | Target | Measured |\n|---|---|---|")
        for row in self._rows:
            print(f"| {' | '.join(row)} |")

"""What other machines' tools print, written for these tests.

Public captures of the same tools add cases where they lie beside the project.
"""

from pathlib import Path

CAPTURES = Path(__file__).parents[4] / "shared/captures"


def captured(pattern):
    return {path.stem: path.read_text() for path in sorted(CAPTURES.glob(pattern))}

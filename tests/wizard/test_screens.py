"""Every screen as it was last looked at. `make screenshots` renews them after a change."""

import pytest

from tests.wizard import gallery


@pytest.mark.parametrize("tour", gallery.TOURS)
async def test_the_screens_match_their_snapshots(tour):
    for name, (text, _) in (await gallery.pictures(tour)).items():
        assert text == (gallery.SNAPSHOTS / f"{name}.txt").read_text(), name

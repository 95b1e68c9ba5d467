"""The copies of a restore's journal."""

import threading
from unittest.mock import Mock

from steps.convert import journal_copies
from steps.restore.run import Restoration
from zinstall.system import threads


async def test_a_disk_that_does_not_answer_does_not_hold_a_restore_up(monkeypatch):
    answered, run = threading.Event(), Mock()
    monkeypatch.setattr(journal_copies, "write_copies", lambda *_: answered.wait(5))
    monkeypatch.setattr(journal_copies, "MIRROR_SECONDS", 0.01)
    monkeypatch.setattr(threads, "GRACE_SECONDS", 0)
    await Restoration.mirror(run)
    answered.set()
    run.warn.assert_called_once_with("The journal's copy on the target is behind: no answer.")

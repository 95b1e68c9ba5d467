"""The times that people give for a switch."""

import time

import pytest

from zinstall.model.errors import BadInput
from zinstall.planner.text.switch import parse_time, time_text

NOW = 1_932_422_400  # 2031-03-28 01:00 in Berlin, two days before its clocks go forward


@pytest.fixture(autouse=True)
def _in_berlin(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("03:00", "2031-03-28 03:00 CET"),
        (" 0:30\n", "2031-03-29 00:30 CET"),
        ("01:00", "2031-03-29 01:00 CET"),
        ("2031-03-31  03:00", "2031-03-31 03:00 CEST"),
        ("2031-03-28T12:00:00Z", "2031-03-28 13:00 CET"),
    ],
)
def test_a_time_is_local_and_ahead(given, meant):
    assert time_text(parse_time(given, NOW)) == meant


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        *((text, "not a time") for text in ("", "3", "24:00", "3pm", "2031-03-29", "x" * 10**5)),
        ("2031-02-30 03:00", "not a time"),
        ("2031-03-27 03:00", "in the past"),
        ("2041-03-29 03:00", "more than 31 days"),
    ],
    ids=lambda text: text[:20],
)
def test_any_other_is_refused(given, cause):
    with pytest.raises(BadInput, match=cause):
        parse_time(given, NOW)

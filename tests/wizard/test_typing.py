"""Keys that are typed ahead, and text that is pasted."""

import pytest

from tests.support.machines import debian
from tests.support.piloting import StubBackend, wizard

DOWN, RIGHT, HOME = "\x1b[B", "\x1b[C", "\x1b[H"
TO_THE_PASSPHRASE = f"\r\r{DOWN * 3}\r{RIGHT}\r{HOME}\r"


def pasted(words):
    return f"\x1b[200~{words}\x1b[201~"


def passphrase(user):
    return user.app.session.passphrase.get_secret_value()


async def test_one_burst_crosses_fields_and_pages():
    async with wizard(StubBackend(debian())) as user:
        await user.sees("Convert this system")
        await user.types_ahead(f"{TO_THE_PASSPHRASE}tangerine dream\rtangerine dream\rerase")
        await user.sees("will be erased")
        assert (passphrase(user), user.app.focused.value) == ("tangerine dream", "erase")


async def test_one_burst_crosses_prompts_and_redrawn_lists():
    async with wizard(StubBackend(debian())) as user:
        await user.opens("Datasets")
        await user.types_ahead(f"a/srv/db\rt{DOWN * 2}5G\r\r")
        await user.sees("added /srv/db; tuned /srv/db (quota 5G)")


async def test_a_passphrase_that_is_typed_again_replaces_the_first():
    async with wizard(StubBackend(debian())) as user:
        await user.sees("Convert this system")
        await user.types_ahead(f"{TO_THE_PASSPHRASE}tangerine\rtangerine\r")
        await user.press("escape")
        await user.types_ahead("\rmandarine\rmandarine\r")
        assert passphrase(user) == "mandarine"


@pytest.mark.parametrize("ending", ["\n", "\r", "\r\n"])
async def test_a_paste_of_several_lines_is_refused_and_one_of_a_single_line_is_taken(ending):
    async with wizard(StubBackend(debian())) as user:
        await user.sees("Convert this system")
        await user.types_ahead(TO_THE_PASSPHRASE + pasted(f"tangerine{ending}dream"))
        await user.sees("has 2 lines, so none of it was taken")
        assert user.app.focused.value == ""
        await user.types_ahead(f"{pasted(f'{ending}tangerine{ending}')}\rtangerine\r")
        assert passphrase(user) == "tangerine"


async def test_after_a_typing_error_both_fields_start_afresh():
    async with wizard(StubBackend(debian())) as user:
        await user.sees("Convert this system")
        await user.types_ahead(f"{TO_THE_PASSPHRASE}tangerine\rtangerinx\r")
        await user.sees("differ. Type both again")
        await user.types_ahead("mandarine\rmandarine\r")
        assert passphrase(user) == "mandarine"


async def test_a_passphrase_that_is_half_replaced_is_asked_for_again():
    async with wizard(StubBackend(debian())) as user:
        await user.sees("Convert this system")
        await user.types_ahead(f"{TO_THE_PASSPHRASE}tangerine\rtangerine\r")
        await user.press("escape")
        await user.picks("Passphrase")
        await user.types_ahead("clementine\r")
        await user.press("escape")
        await user.sees("Passphrase you are asked next")
        assert user.app.session.passphrase is None

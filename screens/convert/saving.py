from screens.kit.page import Page
from screens.kit.prompt import Prompt
from screens.kit.text import GOOD, text
from zinstall.model.errors import EXPLAINABLE, explain

_ABOUT = (
    "`zinstall --config FILE` opens these answers in the wizard again, and `zinstall convert "
    "--config FILE` repeats them unattended. The passphrase is not saved."
)


def offer_to_save(page: Page) -> None:
    session, saved_as = page.session, ""

    def save(path: str) -> str | None:
        nonlocal saved_as
        try:
            session.backend.save_answers(session.answers, path)
        except EXPLAINABLE as error:
            return explain(error)
        saved_as = path
        return None

    def saved() -> None:
        page.hint(text((f"Saved as {saved_as}.", GOOD)))

    page.app.push_screen(
        Prompt(session, "Save the answers", text(_ABOUT), "Save as", save, saved, "zinstall.toml")
    )

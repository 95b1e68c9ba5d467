from collections.abc import Callable

from screens.kit.secret import SecretPage
from screens.kit.text import CAUTION, lines, text
from screens.session import Session


class SourcePassphrasePage(SecretPage):
    HEADING = "Unlock the old system"

    def __init__(
        self,
        session: Session,
        reason: str,
        then: Callable[[], object],
        otherwise: Callable[[], object] = lambda: None,
    ) -> None:
        words = lines(
            text((reason, CAUTION)),
            "",
            "Type the LUKS passphrase that the old system asks for when it starts. "
            "It is kept in memory only.",
        )
        super().__init__(session, words, session.backend.add_source_passphrase, then, otherwise)

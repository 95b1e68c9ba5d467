"""Errors whose message is written for the user. Anything else is a bug."""


class UserError(Exception):
    exit_status = 1


class Failure(UserError):
    """The work began and could not be finished."""


class BadInput(UserError):
    exit_status = 2


class Refused(UserError):
    """Going on would be unsafe, and nothing was written."""

    exit_status = 3


class Stale(Refused):
    """The old system has written past the copy."""


class HoldsWork(Refused):
    """A wipe would destroy work that may be nowhere else. Each front end has its way past."""


class Unreadable(Refused):
    """A file that zinstall stored is there, but is damaged or comes from a newer zinstall."""


class Damaged(Unreadable):
    """Unlike a newer file, it may be passed over for a copy, or set aside."""


class Absent(Refused):
    """A backup's destination is not attached, or does not answer."""


class LoginNeeded(Refused):
    """ssh has something to ask, which only a person at a terminal can answer."""


class SourceLocked(BadInput):
    """The system to be converted lies in LUKS, and no passphrase given so far opens it."""


def explain_os_error(error: OSError) -> str:
    return (
        f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    )


EXPLAINABLE = (UserError, OSError)


def explain(error: Exception) -> str:
    return explain_os_error(error) if isinstance(error, OSError) else str(error)

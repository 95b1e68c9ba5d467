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

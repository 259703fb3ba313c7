"""Every failure that jevify reports, each with the exit code of its kind."""


class JevifyError(Exception):
    """A failure whose message names the cause and the fix."""

    exit_code = 2


class InputError(JevifyError):
    """A file, option or recipe given by the user cannot be used."""


class ServerError(JevifyError):
    """The server cannot be reached, refused the request, or has no usable rung."""

    exit_code = 3


class VerificationError(JevifyError):
    """A reply came, but no number in it is known to be the answer's."""

    exit_code = 4

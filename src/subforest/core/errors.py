"""The error that users see."""


class InputError(ValueError):
    """Something the user can mend. The message is one sentence that names the cause.

    Code that must tell one error from another reads `code`, never the message.
    """

    severity = "error"

    def __init__(self, message: str, code: str = "input") -> None:
        super().__init__(message)
        self.code = code

"""The error that users see."""


class InputError(ValueError):
    """Something the user can mend. The message is one sentence that names the cause.

    Code that must tell one error from another reads `code`, never the message.

    >>> try:
    ...     load("no such file.npz")
    ... except InputError as error:
    ...     print(error)
    Cannot read the model no such file.npz: No such file or directory.
    """

    severity = "error"

    def __init__(self, message: str, code: str = "input") -> None:
        super().__init__(message)
        self.code = code

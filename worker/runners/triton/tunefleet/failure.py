"""How a request or a trial fails."""

from typing import Any

Json = dict[str, Any]

MESSAGE_LIMIT = 1500


class Failure(Exception):
    """A failure with a status of common/kernel/trial.h. `flags` are further keys of the answer."""

    def __init__(self, status: str, message: str, **flags: bool) -> None:
        super().__init__(message)
        self.status = status
        self.flags = flags

    def answer(self) -> Json:
        message = str(self)
        if len(message) > MESSAGE_LIMIT:
            # Compilers put the place first and the cause last.
            message = f"{message[: MESSAGE_LIMIT // 3]} ... {message[-2 * MESSAGE_LIMIT // 3 :]}"
        return {"status": self.status, "message": message, **self.flags}


class Unsupported(Failure):
    """What was asked cannot be done here. The message says why."""

    def __init__(self, message: str) -> None:
        super().__init__("unsupported", message)


def describe(error: BaseException) -> str:
    """The error with its root cause, which is where Triton puts the reason."""
    cause = error
    while cause.__cause__ is not None:
        cause = cause.__cause__
    text = f"{type(error).__name__}: {error}"
    return text if str(cause) in text else f"{text} ({type(cause).__name__}: {cause})"

"""The two ways in which a request fails, other than by an error in its code."""


class Refusal(Exception):
    """Answered with an HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class KernelDied(Exception):
    """The kernel's process has ended, or did not start."""

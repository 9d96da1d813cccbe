"""The harness's own errors. Bad input is `schedleak.workloads.errors.InputError`."""

import signal


class TargetError(RuntimeError):
    """The harness or the target failed, so there is no verdict. The message gives the cause."""


class Hung(TargetError):
    """A program of a cluster makes no progress. The message starts with its name."""


class ProcessEnded(TargetError):
    """The subject's process is gone. `code` is its exit code, or minus the number of a signal."""

    def __init__(self, code: int) -> None:
        if code < 0:
            super().__init__(f"was killed by signal {-code} ({signal.strsignal(-code)})")
        else:
            super().__init__(f"exited with code {code}" if code else "exited before it had an answer")

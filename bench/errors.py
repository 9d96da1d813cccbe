"""The harness's own error. Bad input is `schedleak.workloads.errors.InputError`."""


class TargetError(RuntimeError):
    """The harness or the target failed, so there is no verdict. The message gives the cause."""

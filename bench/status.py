"""What a run is doing and what it has measured, for whoever shows its progress."""

import logging
from typing import NamedTuple

# The latest message of each is the run's status. A worker passes them on to the harness.
doing = logging.getLogger("schedleak.status.doing")
measured = logging.getLogger("schedleak.status.measured")


class Status(NamedTuple):
    share: float  # of the run that is done
    doing: str = ""  # such as `ageing the scheduler`
    measured: str = ""  # such as `210 of 480 pods`


DONE = Status(1.0, "done")

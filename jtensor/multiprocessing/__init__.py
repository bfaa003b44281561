"""Python's `multiprocessing`, and `spawn`. Tensors go to other processes by value."""

# ruff: noqa: F401, F403
from multiprocessing import *

from jtensor._core.publishing import publish as _publish
from jtensor.multiprocessing._spawning import (
    ProcessContext,
    ProcessException,
    ProcessExitedException,
    ProcessRaisedException,
    spawn,
)

_publish(globals())

start_processes = spawn

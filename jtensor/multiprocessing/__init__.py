"""Python's `multiprocessing`, and `spawn`. Tensors on the CPU go to other processes in shared memory."""

# ruff: noqa: F401, F403
from multiprocessing import *

from jtensor._core.api.exports import publish as _publish
from jtensor._engine import forking as _forking
from jtensor.multiprocessing._spawning import (
    ProcessContext,
    ProcessException,
    ProcessExitedException,
    ProcessRaisedException,
    spawn,
)
from jtensor.multiprocessing._strategies import get_all_sharing_strategies, get_sharing_strategy, set_sharing_strategy

_publish(globals())
_forking.ignore_jax_warning()

start_processes = spawn

"""Training one module on several devices or processes."""

from jtensor.nn.parallel.data_parallel import DataParallel, data_parallel
from jtensor.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel", "data_parallel"]

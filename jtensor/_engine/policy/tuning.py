"""Every constant that the policy reads. Times are in nanoseconds, and only their ratios matter.

The CPU's are fitted to two dozen graphs on two x86-64 cores, and the accelerator's to an H100. Most estimates are
within a factor of two of what was measured.
"""

from __future__ import annotations

from typing import NamedTuple


class Machine(NamedTuple):
    """The budgets and speeds of a kind of device."""

    interprets: bool  # whether NumPy can run its ops; if not, even a single op needs a program
    work_budget: float  # element operations that may be pending
    node_budget: int  # ops that may be pending
    byte_budget: int  # bytes of data that pending work may keep alive
    element: float  # ns for an element, op by op
    fused_element: float  # ns for an element in a program
    flop: float  # ns
    patience: float  # the share of its compile time that a graph's overhead must reach before it is compiled
    allowance: float  # ns of compile time that may be spent ahead of any overhead, on graphs seen for the first time
    longest_compile: float  # ns above which a graph is cut in two
    quick_compile: float  # ns up to which equal layers are not worth programs of their own
    block_primitives: int  # iterations are grouped until a block has this many, so that its call costs little


# Small budgets keep a user's clock honest. Patience is high since the script waits while XLA compiles.
PROCESSOR = Machine(True, 1e8, 2400, 2**28, 0.25, 0.07, 0.005, 1 / 3, 0, 4e9, 0, 300)
# The budgets hold a model's whole training step, and the allowance its first programs.
ACCELERATOR = Machine(False, 4e12, 6000, 2**26, 0.004, 0.001, 1e-5, 1 / 16, 60e9, 60e9, 2e9, 100)

# When to flush
FUSED_RUN = 12  # elementwise ops that fit a budget however large they are, since fused they are one pass over memory
LATEST_FLUSH = 1.5  # budgets to wait for the op after which the last flush came, so that iterations give equal graphs
TRAINING_BUDGETS = 64  # that a training step on the CPU may take: a cut stores its residuals, and splits its account
MIN_BLOCK = 12  # ops from which recording them as one block is quicker
EARLY_START = 3e6  # ns of a device's work from which the call of one more program is worth the overlap

# What running takes
HOST_CALL = 1_000  # ns for one NumPy call; the interpreter takes two more for each node
PAGE_FAULTS = 4  # times as long as usual that NumPy takes on a result of over `MAPPED` elements
MAPPED = 2**23  # elements from which each result is memory fresh from the system
FLOPS_PER_ELEMENT = 50  # a matmul's flops that take as long as one element operation
PROGRAM_CALL = 80_000  # ns
PROGRAM_BUFFER = 3_000  # ns for each argument or result
TINY = 7_500  # ns up to which computing an op costs no more than recording it
SPLIT = 1_000_000  # ns that taking an op out of a graph is assumed to cost, in lost fusion
THREADS_RETURN = 50e6  # ns for which BLAS stays single-threaded after other threads have run, since its own spin

# What compiling takes
COMPILE_BASE = 45e6  # ns for any program
COMPILE_STEP = 5.5e6  # ns for each op
COMPILE_PRIMITIVE = 3.2e6  # ns for each primitive of an op's first use: XLA compiles equal kernels once
COMPLEX_PRIMITIVE = 20  # primitives that a loop, a convolution or an unknown primitive counts as

# What counts as a pattern: runs of a graph, shapes of a kernel or a graph, or blocks. Any two would seem related.
REPEATS = 3

# Buckets, coarsest first: the smallest size, and the buckets for each doubling
BUCKET_LADDER = ((128, 1), (32, 1), (2, 1), (2, 2), (2, 4), (2, 16))
MAX_PADDING = 4  # times the true elements and time that a padded program may take
PADDED_SLOWNESS = 1.5  # times an exact program's time that masks and moved rows take
MAX_GROWTH = 8  # elements by which a result may be longer than an input, as a cache is, and share its bucket

# Arguments
SMALL_ARRAY = 2**22  # bytes or elements that are cheaper to keep or pad than a transfer or a program is
ALIGNED_ARRAY = 2**13  # elements from which a lasting NumPy input is moved once to where XLA need not copy it
EARLY_READ = 256  # bytes up to which a result that the last iteration read is sent to the host unasked
SHARED_SCALARS = 6  # uses of one value by one op from which all read one element, so that XLA compiles one kernel

# Bounds on memory
MAX_GRAPHS = 512  # in each cache of graphs
MAX_SHAPES = 64  # remembered for one graph or kernel, and programs kept for one graph
MAX_VARIANTS = 16  # of one graph: sets of outputs, or patterns of sizes. Also more shapes than one model gives a kernel
MAX_CHECKS = 256  # whose results have not been read from the device

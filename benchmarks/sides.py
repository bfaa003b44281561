"""What the benchmarks share: each side is measured in a process of its own."""

import json
import os
import subprocess
import sys

import numpy as np


def in_new_process(file, *arguments, **variables):
    """Return the last line that a benchmark prints, as JSON. No programs are on disk, unless `variables` say where."""
    environment = os.environ | {"JTENSOR_CACHE_DIR": ""} | variables
    done = subprocess.run(
        [sys.executable, file, *map(str, arguments)], stdout=subprocess.PIPE, check=True, env=environment
    )
    return json.loads(done.stdout.splitlines()[-1])


def flat(numbers):
    return [number for each in numbers for number in flat(each)] if isinstance(numbers, list) else [numbers]


def require_same(name, theirs, ours, rtol, atol=0):
    if not np.allclose(flat(ours), flat(theirs), rtol, atol):
        sys.exit(f"{name}: jtensor's numbers differ from PyTorch's: {ours}, and not {theirs}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)

"""Reads what `recording.recorded` gave from standard input, and prints each way in which jtensor differs from it."""

import pickle
import sys

from running import disagreement

if __name__ == "__main__":
    sys.modules["torch"] = None
    import jtensor

    for entry, trials in pickle.load(sys.stdin.buffer).items():
        for trial in trials:
            if reason := disagreement(jtensor, *trial):
                print(f"{entry} ({trial[0].__name__}): {reason}")

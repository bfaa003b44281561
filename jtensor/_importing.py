"""Loads JAX and the ops with the garbage collector paused, which would otherwise take a tenth of the import."""

import gc
import importlib

_was_enabled = gc.isenabled()
gc.disable()
try:
    importlib.import_module("jtensor._tensor")
    if not gc.get_freeze_count():  # thawing puts what was frozen among the oldest objects, with no collection
        gc.freeze()
        gc.unfreeze()
finally:
    if _was_enabled:
        gc.enable()

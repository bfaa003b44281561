"""The named tuples that ops return, such as `return_types.max`."""

from jtensor._core.api.return_types import RESULT_TYPES as _RESULT_TYPES


def __getattr__(name: str) -> type:
    if name not in _RESULT_TYPES:
        raise AttributeError(f"module 'jtensor.return_types' has no attribute '{name}'")
    return _RESULT_TYPES[name]


def __dir__() -> list[str]:
    return list(_RESULT_TYPES)

"""Stand-ins that let torch's safe loader read a NumPy array of numbers.

NumPy's own classes could be allowed instead, but they also build arrays of Python objects from a file's bytes.
"""

from typing import Any

import numpy as np

from steeraudit.errors import InputError


class _NumberType:
    def __init__(self, code: str, *_: Any) -> None:
        if code not in ("f2", "f4", "f8", "i4", "i8"):
            raise InputError("It holds a NumPy array that is not of numbers. Save the vector alone, as float32.")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Numbers(np.ndarray):
    def __new__(cls, *_: Any) -> "_Numbers":
        return super().__new__(cls, (0,))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        version, shape, number_type, fortran_order, data = state
        super().__setstate__((version, shape, np.dtype(number_type.dtype.str), fortran_order, data))


# By the names that NumPy 1 and 2 write into a pickle.
STAND_INS: list[Any] = [
    (_NumberType, "numpy.dtype"),
    (_Numbers, "numpy.ndarray"),
    (_Numbers, "numpy.core.multiarray._reconstruct"),
    (_Numbers, "numpy._core.multiarray._reconstruct"),
]

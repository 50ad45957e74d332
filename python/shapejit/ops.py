"""One-call ops, with the conventions of NumPy and PyTorch.

Each compiles at its first call with given dtypes, shapes, strides and arguments, and is a fast look-up afterwards.
They take NumPy, PyTorch, JAX and CuPy arrays with any strides, run where those are, and return the same kind. `out=`
must not overlap an input.
"""

import copyreg
import sys

from shapejit import _core

_core.define_ops(sys.modules[__name__])

# They pickle by name, as Python's own functions do.
copyreg.pickle(type(_core.define_ops), lambda function: function.__name__)

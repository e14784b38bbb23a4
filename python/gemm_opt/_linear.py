"""The module that a pickled model names for its switched layers, such as in `torch.save(model)`.

These names are part of a stored format, so they must stay the same wherever they are defined.
"""

from gemm_opt._torch.layers import make_switched_layer
from gemm_opt._torch.linear import Linear, linear

__all__ = ["Linear", "linear", "make_switched_layer"]

Linear.__module__ = linear.__module__ = make_switched_layer.__module__ = __name__

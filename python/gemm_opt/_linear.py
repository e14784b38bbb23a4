"""The module that a pickled model names for its switched layers, such as in `torch.save(model)`.

This name is part of a stored format, so it must stay the same wherever the class is defined.
"""

from gemm_opt._torch.linear import Linear

__all__ = ["Linear"]

Linear.__module__ = __name__

"""The module that a pickled `Int4Weight` names.

This name is part of a stored format, so it must stay the same wherever the class is defined.
"""

from gemm_opt._ops.quantized.weight import Int4Weight

__all__ = ["Int4Weight"]

Int4Weight.__module__ = Int4Weight.from_state_dict.__module__ = __name__

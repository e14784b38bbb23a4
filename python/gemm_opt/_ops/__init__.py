"""The package's operations, one folder for each family.

The folders use the same file names:

    api.py        the public functions, for arrays of any framework
    rules.py      the shapes and dtypes that the functions accept and return
    program.py    the MLIR for one call, written with `gemm_opt._ir`
    torch_op.py   the PyTorch custom ops
    gradients.py  the derivatives of those custom ops

PyTorch is optional, so `api.py` imports `torch_op.py` only when it is given a tensor.
"""

"""The operations under JAX's transformations, as custom calls of XLA's FFI.

A traced call passes through these files, from the top down:

    tracing.py       tells whether a call is traced; it is the only file that does not import JAX
    matmul.py        `matmul`, with its primitive in product.py, derivatives.py and mixed.py
    conv.py, experts.py, function.py    the other operations, which share the primitive in opaque.py
    operands.py      checks and prepares the operands of a primitive
    custom_call.py   lowers a primitive to a custom call, and finds its work again at run time
    handler.py       the callback that XLA runs, over the C structures in ffi.py
    framework.py     lends XLA's stream and buffers to the code that every framework shares
    shutdown.py      waits for queued calls when the process exits
"""

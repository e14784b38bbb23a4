"""All that a call needs to know about a region, as a string that a graph can hold."""

import base64
import functools
import json
import zlib
from typing import NamedTuple

from gemm_opt._inductor.formulas import Formula


class TensorDescription(NamedTuple):
    shape: list[Formula]
    strides: list[Formula]
    dtype: str
    # The dimensions that the function's argument has, in its order.
    order: list[int]


class Description(NamedTuple):
    """The function of `source` takes the inputs, then the symbols of `passed`, and returns the
    outputs."""

    source: str
    inputs: list[TensorDescription]
    passed: list[str]
    outputs: list[TensorDescription]

    def encode(self) -> str:
        # PyTorch copies the string in every call, so it should be short.
        return base64.b64encode(zlib.compress(json.dumps(self).encode())).decode()


@functools.cache
def decode(text: str) -> Description:
    source, inputs, passed, outputs = json.loads(zlib.decompress(base64.b64decode(text)))
    inputs, outputs = ([TensorDescription(*x) for x in each] for each in (inputs, outputs))
    return Description(source, inputs, passed, outputs)

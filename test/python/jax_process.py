"""The script of a test in test_jax.py. It has two CPU devices, and NumPy in place of matmul."""

import atexit
import ctypes
import faulthandler
import operator
import signal
import time

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import gemm_opt

faulthandler.dump_traceback_later(60, exit=True)
late_calls = []
# This runs after the exit handler of gemm_opt, which is registered later.
atexit.register(lambda: print(len(late_calls), "calls ran before the exit"))

from gemm_opt._jax import product  # noqa: E402


def view(array):
    memory = (ctypes.c_char * array.span).from_address(array.address)
    return np.ndarray(array.shape, "f4", memory, 0, [4 * stride for stride in array.strides])


def run(self, framework, operands):
    view(framework.results[0])[...] = view(operands["a"]) @ view(operands["b"])


def multiply(a, b):
    return gemm_opt.matmul(a, b, device="sim")


product._Matmul.run = run
a, b = np.arange(24, dtype="f4").reshape(4, 6), np.arange(12, dtype="f4").reshape(6, 2)

# With sharded rows, the gradient of the replicated `b` must be summed over the devices.
for kind, is_manual in [(AxisType.Auto, False), (AxisType.Explicit, False), (AxisType.Auto, True)]:
    mesh = jax.make_mesh((2,), ("rows",), (kind,))
    per_shard = jax.shard_map(multiply, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"))

    def loss(a, b, function=per_shard if is_manual else multiply):
        return (function(a, b) ** 2).sum()

    with jax.set_mesh(mesh):
        sharded = jax.device_put(a, NamedSharding(mesh, P("rows")))
        d_a, d_b = jax.jit(jax.grad(loss, (0, 1)))(sharded, b)
    np.testing.assert_array_equal(d_a, 2 * a @ b @ b.T)
    np.testing.assert_array_equal(d_b, 2 * a.T @ a @ b)

# A program on several devices must not stop at a bad index. The product clamps the offset.
x, weights = np.ones((4, 16), "f2"), np.ones((1, 16, 8), "f2")
grouped = jax.jit(lambda x: gemm_opt.grouped_matmul(x, weights, np.int32([9]), device="sim"))
np.testing.assert_array_equal(grouped(jax.device_put(x, NamedSharding(mesh, P("rows")))), 16)

# No Python instruction runs between the signal and the handler, which XLA calls on this thread.
signal.signal(signal.SIGINT, signal.default_int_handler)
square, x = jax.jit(lambda x: multiply(x, x)), jax.device_put(a[:, :4]).block_until_ready()
square(x).block_until_ready()
try:
    steps = map(operator.call, [ctypes.CDLL(None)["raise"], square], [signal.SIGINT.value, x])
    jax.block_until_ready(list(steps))
except (jax.errors.JaxRuntimeError, ValueError) as error:
    assert "gemm_opt: KeyboardInterrupt" in str(error), error
else:
    raise AssertionError("the interrupt was lost")
np.testing.assert_array_equal(square(x), a[:, :4] @ a[:, :4])

# The process exits while calls are queued. JAX queues a program only if it is large enough.
product._Matmul.run = lambda *_: (time.sleep(0.02), late_calls.append(None))
repeat = jax.jit(lambda x: jax.lax.fori_loop(0, 10, lambda _, x: multiply(x @ x, x), x))
repeat(np.ones((256, 256), "f4"))

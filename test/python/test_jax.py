"""The operations under JAX's transformations.

Each new kernel takes a second to compile. So the tests of the rules for derivatives and for vmap
use the fixture `launches`, under which XLA still calls the handler but NumPy does the arithmetic.
"""

import ctypes
import functools
import shutil
import subprocess

import numpy as np
import pytest
from harness import ROOT, finish

import gemm_opt
from gemm_opt._runtime.arrays import get_numpy_name

jax = pytest.importorskip("jax")
jnp = jax.numpy

from gemm_opt._jax import custom_call, ffi, product  # noqa: E402

ACTIVATIONS = {
    None: lambda x: x,
    "relu": jax.nn.relu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": jax.nn.gelu,
    "silu": jax.nn.silu,
}
simulate = functools.partial(gemm_opt.matmul, device="sim")


@pytest.fixture(autouse=True)
def default_device(request):
    on_gpu = request.node.get_closest_marker("gpu")
    with jax.default_device(jax.devices("gpu" if on_gpu else "cpu")[0]):
        yield


def view(array):
    dtype = jnp.dtype(get_numpy_name(array.dtype))
    memory = (ctypes.c_char * array.span).from_address(array.address)
    return np.ndarray(array.shape, dtype, memory, 0, [x * dtype.itemsize for x in array.strides])


@pytest.fixture
def launches(monkeypatch):
    """Replaces matmul's kernels, with no activation but ReLU, and lists each launch's operands."""
    found = []

    def run(self, framework, operands):
        assert operands["a"].dtype == operands["b"].dtype
        found.append(operands)
        a, b, *bias = (view(x).astype("f4") for x in operands.values())
        sums = a @ b + sum(bias)
        view(framework.results[0])[...] = np.maximum(sums, 0) if self.activation else sums

    monkeypatch.setattr(product._Matmul, "run", run)
    return found


def integers(*shape, dtype="float32"):
    random = np.random.default_rng(shape)
    return jnp.asarray(random.integers(-2, 3, shape).astype("f4").astype(jnp.dtype(dtype)))


def reference(a, b, bias=0, activation=None):
    return ACTIVATIONS[activation](jnp.matmul(a, b, precision="highest") + bias)


def pull_back(function, *arguments):
    """The result and all gradients, for a fixed gradient of the result."""

    def run(*arguments):
        result, backward = jax.vjp(function, *arguments)
        return result, backward(integers(*result.shape, dtype=result.dtype))

    return jax.jit(run)(*arguments)


def expect_equal(actual, expected, tolerance=0):
    for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        x, y = (np.asarray(each).astype("f4") for each in (x, y))
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


def make_layer(dtype="bfloat16"):
    return [integers(*shape, dtype=dtype) for shape in [(3, 8, 32), (24, 32), (24,)]]


def test_jit_grad_and_vmap(device):
    def layer(x, weight, bias):
        return gemm_opt.matmul(x, weight.T, bias=bias, activation="relu", device=device)

    arguments = make_layer()
    expected = pull_back(lambda x, weight, bias: reference(x, weight.T, bias, "relu"), *arguments)
    expect_equal(pull_back(layer, *arguments), expected)
    expect_equal(pull_back(jax.vmap(layer, (0, None, None)), *arguments), expected)


def test_concrete_operands_under_jit(launches):
    a, b = integers(3, 4), np.ones((4, 5), "f4")
    expect_equal(jax.jit(lambda: simulate(a, b))(), reference(a, b))
    assert len(launches) == 1


@pytest.mark.gpu
def test_kernels_keep_their_place_on_the_stream():
    """XLA's kernels come before and after each of ours, and odd sizes need temporaries."""

    def iterate(multiply, x, weight):
        return jax.lax.fori_loop(0, 30, lambda _, x: multiply(x, weight) % 3 - 1, x)

    x, weight = integers(2049, 1027, dtype="float16"), integers(1027, 1027, dtype="float16")
    actual = jax.jit(functools.partial(iterate, gemm_opt.matmul))(x, weight)
    expect_equal(actual, jax.jit(functools.partial(iterate, reference))(x, weight))


@pytest.mark.parametrize(
    "shapes",
    [
        [(4,), (4,), ()],
        [(4,), (2, 4, 5), (2, 5)],
        [(2, 3, 4), (4,), (3,)],
        [(2, 1, 3, 4), (6, 4, 5), (6, 1, 5)],
        [(0, 3, 4), (4, 5), (5,)],
        [(3, 0), (0, 5), (3, 5)],
    ],
    ids=str,
)
def test_gradients_of_vectors_and_broadcasts(launches, shapes):
    arguments = [integers(*shape) for shape in shapes]
    actual = pull_back(lambda a, b, bias: simulate(a, b, bias=bias), *arguments)
    expect_equal(actual, pull_back(reference, *arguments))
    assert len(launches) <= 3


@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh", "silu"])
def test_gradients_of_smooth_activations(launches, activation):
    def layer(a, b, bias):
        return simulate(a, b, bias=bias, activation=activation)

    arguments = integers(3, 4) / 2, integers(4, 5), integers(5) / 3
    expected = pull_back(functools.partial(reference, activation=activation), *arguments)
    expect_equal(pull_back(layer, *arguments)[1], expected[1], 1e-5)


def test_forward_mode_and_second_order(launches):
    def derive(multiply):
        def loss(a, b):
            return (multiply(a, b) ** 2).sum()

        return jax.jit(jax.hessian(loss, (0, 1)))(integers(2, 3), integers(3, 4))

    expect_equal(derive(simulate), derive(reference))


def test_transformations_need_no_jit(launches):
    a, b = integers(3, 4), integers(4, 5)
    expected = jnp.broadcast_to(b.sum(1), a.shape)
    with jax.disable_jit():
        expect_equal(jax.grad(lambda a: simulate(a, b).sum())(a), expected)
    # The gradient of `b` is not asked for.
    assert len(launches) == 2


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**20])
def test_float32_gradient_outside_the_range_of_float16(launches, scale):
    a, b = integers(3, 4, dtype="float16"), integers(4, 5, dtype="float16")
    # These operands bring the gradients back into the range of float16.
    factor = 2.0**12 if scale < 1 else 2.0**-12

    @jax.jit
    def derive(a, b, gradient):
        return jax.vjp(functools.partial(simulate, out_dtype=jnp.float32), a, b)[1](gradient)

    a, b, gradient = a * factor, b * factor, integers(3, 5) * scale
    expected = gradient @ b.astype("f4").T, a.astype("f4").T @ gradient
    expect_equal(derive(a, b, gradient), [x.astype("f2") for x in expected])
    assert {each["a"].dtype for each in launches} == {"f16"}


@pytest.mark.parametrize(
    "axes", [(0, None, None), (None, 2, None), (None, None, 1), (1, 0, 0)], ids=str
)
def test_vmap_is_one_launch(launches, axes):
    def insert(shape, axis):
        return shape if axis is None else (*shape[:axis], 7, *shape[axis:])

    arguments = [integers(*x) for x in map(insert, [(2, 3, 4), (4, 5), (5,)], axes)]
    actual = jax.jit(jax.vmap(lambda a, b, bias: simulate(a, b, bias=bias), axes))(*arguments)
    expect_equal(actual, jax.jit(jax.vmap(reference, axes))(*arguments))
    assert len(launches) == 1


def test_transposes_are_not_copied(launches):
    x, weight = integers(4, 2, 3), integers(5, 4)
    function = jax.jit(lambda x, weight: simulate(x.transpose(2, 0, 1).mT, weight.T))
    expect_equal(function(x, weight), reference(x.transpose(2, 1, 0), weight.T))
    addresses = [launches[0][name].address for name in "ab"]
    assert addresses == [x.unsafe_buffer_pointer(), weight.unsafe_buffer_pointer()]


def make_experts():
    return {
        "a": integers(6, 16, dtype="bfloat16"),
        "b": integers(2, 16, 8, dtype="bfloat16"),
        "offsets": jnp.array([2, 5]),
        "scatter": jnp.array([5, 0, -1, 1, 3, 2]),
    }


def test_grouped_matmul(device):
    function = jax.jit(functools.partial(gemm_opt.grouped_matmul, device=device))
    values = make_experts()
    a, b = (np.asarray(values[name]).astype("f4") for name in "ab")
    expected = np.zeros((6, 8), "f4")
    expected[[5, 0]], expected[[1, 3]] = a[:2] @ b[0], a[3:5] @ b[1]
    expect_equal(function(**values), expected.astype(jnp.bfloat16))

    # The simulator reports a bad index at once, and a GPU in the next call.
    with pytest.raises(Exception, match=r"gemm_opt: ValueError: .*offsets\[1\] is 7"):
        function(**values | {"offsets": jnp.array([2, 7])}).block_until_ready()
        function(**values).block_until_ready()
    expect_equal(function(**values), expected.astype(jnp.bfloat16))
    empty = {"a": values["a"][:0], "scatter": values["scatter"][:0]}
    assert function(**values | empty).shape == (0, 8)


def test_scaled_matmul_under_vmap(device):
    def layer(a, weight, scale):
        return gemm_opt.scaled_matmul(a, weight.T, scale, scale, device=device)

    a, weight = (integers(*x, dtype="float8_e4m3fn") for x in [(16, 2, 32), (24, 32)])
    actual = jax.vmap(layer, (1, None, None))(a, weight, jnp.float32(2))
    expected = 4 * reference(a.astype("f4").swapaxes(0, 1), weight.astype("f4").T)
    expect_equal(actual, expected.astype("bfloat16"))


def test_conv2d(device):
    x, weight = integers(2, 8, 5, 6, dtype="float16"), integers(16, 8, 3, 3, dtype="float16")
    actual = jax.jit(functools.partial(gemm_opt.conv2d, padding=1, device=device))(x, weight)
    expected = jax.lax.conv(x.astype("f4"), weight.astype("f4"), (1, 1), "SAME")
    expect_equal(actual, expected.astype("f2"), 1e-3)


SCALE_AND_COPY = """
#id = affine_map<(i) -> (i)>
func.func @scale(%s: f32, %x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %empty = tensor.empty(%n) : tensor<?xf32>
  %y:2 = linalg.generic {indexing_maps = [#id, #id, #id], iterator_types = ["parallel"]}
      ins(%x : tensor<?xf32>) outs(%empty, %empty : tensor<?xf32>, tensor<?xf32>) {
  ^bb0(%v: f32, %unused0: f32, %unused1: f32):
    %product = arith.mulf %v, %s : f32
    %sum = arith.addf %v, %s : f32
    linalg.yield %product, %sum : f32, f32
  } -> (tensor<?xf32>, tensor<?xf32>)
  return %y#0, %y#1 : tensor<?xf32>, tensor<?xf32>
}
func.func @clear(%x: memref<?xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%x : memref<?xf32>)
  return
}
"""


@pytest.mark.filterwarnings("ignore:.*memory-bound kernel")
def test_compiled_function(device):
    module, x = gemm_opt.compile(SCALE_AND_COPY, device=device), integers(40)
    function = jax.jit(module.scale, static_argnums=0)
    for number in (2.0, 3.0):
        expect_equal(function(number, x), (x * number, x + number))
    with pytest.raises(TypeError, match="argument 0 is passed by value"):
        jax.jit(module.scale)(2.0, x)
    with pytest.raises(TypeError, match="argument 1 must be float32, not float16"):
        function(2.0, x.astype("f2"))
    with pytest.raises(ValueError, match="@clear writes argument 0"):
        jax.jit(module.clear)(x)
    with pytest.raises(NotImplementedError, match="@scale has no derivative in JAX"):
        jax.grad(lambda x: module.scale(2.0, x)[0].sum())(x)


def test_missing_derivatives():
    def derive(function, x):
        jax.make_jaxpr(lambda x: jax.jvp(function, (x,), (x,)))(x)

    values, image = make_experts(), integers(1, 8, 4, 4)
    with pytest.raises(NotImplementedError, match="grouped_matmul has no derivative in JAX"):
        derive(lambda a: gemm_opt.grouped_matmul(**values | {"a": a}), values["a"])
    with pytest.raises(NotImplementedError, match="conv2d has no derivative in JAX"):
        derive(lambda x: gemm_opt.conv2d(x, image), image)
    with pytest.raises(NotImplementedError, match="no derivative with float8"):
        derive(lambda x: simulate(x, x), integers(8, 8, dtype="float8_e5m2"))


def test_bad_calls_fail_while_tracing():
    for function, error, message in [
        (lambda x: simulate(x, x), ValueError, "inner sizes differ"),
        (lambda x: simulate(x, x.T.astype("f2")), TypeError, "b must be float32 as a is"),
        (lambda x: simulate(x, [1.0]), TypeError, "b must be a JAX or NumPy array"),
        (lambda x: simulate(x, x.T, out=x), ValueError, "out cannot be used"),
        (lambda x: gemm_opt.matmul(x, x.T), ValueError, "platform cpu; move its arrays"),
        (lambda x: gemm_opt.grouped_matmul(x, x, x, debug=True), ValueError, "debug=True reads"),
    ]:
        with pytest.raises(error, match=message):
            jax.jit(function).lower(integers(3, 4))


@pytest.mark.parametrize("error", [RuntimeError, SystemExit])
def test_exception_becomes_an_error_of_xla(launches, monkeypatch, error):
    def fail(*_):
        raise error("no room")

    function, x = jax.jit(lambda x: simulate(x, x)), integers(4, 4)
    with monkeypatch.context() as patch:
        patch.setattr(product._Matmul, "run", fail)
        with pytest.raises(jax.errors.JaxRuntimeError, match=f"{error.__name__}: no room"):
            function(x).block_until_ready()
    expect_equal(function(x), x @ x)


def test_call_from_another_process_is_refused():
    x = integers(4)
    call = jax.ffi.ffi_call(custom_call.TARGET, jax.ShapeDtypeStruct(x.shape, x.dtype))
    with pytest.raises(Exception, match="this process has not traced the call `other`"):
        call(x, key="other").block_until_ready()


def test_structures_match_the_header(tmp_path):
    lines = [
        '#include "xla/ffi/api/c_api.h"',
        f"_Static_assert(XLA_FFI_API_MAJOR == {ffi.API_MAJOR});",
        f"_Static_assert(XLA_FFI_Extension_Metadata == {ffi.EXTENSION_METADATA});",
    ]
    for name in ("CANCELLED", "INVALID_ARGUMENT", "INTERNAL"):
        lines.append(f"_Static_assert(XLA_FFI_Error_Code_{name} == {getattr(ffi, name)});")
    for structure in ctypes.Structure.__subclasses__():
        if structure.__module__ != ffi.__name__ or structure.__name__.startswith("_"):
            continue
        type = f"XLA_FFI_{structure.__name__}"
        for name in (name for name, _ in structure._fields_ if not name.startswith("_")):
            field = getattr(structure, name)
            lines.append(f"_Static_assert(offsetof({type}, {name}) == {field.offset});")
            lines.append(f"_Static_assert(sizeof((({type} *)0)->{name}) == {field.size});")
    assert len(lines) > 50
    (tmp_path / "check.c").write_text("\n".join(lines))
    compiler = shutil.which("cc") or pytest.skip("needs a C compiler")
    flags = ["-std=c2x", "-fsyntax-only", f"-I{jax.ffi.include_dir()}"]
    result = subprocess.run([compiler, *flags, "check.c"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


def test_meshes_interrupts_and_exit(python):
    """These need a process of their own, and share one because JAX takes seconds to start."""
    script = f"import runpy; runpy.run_path({str(ROOT / 'test/python/jax_process.py')!r})"
    output = finish(python(script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2"))
    assert "10 calls ran before the exit" in output.splitlines()

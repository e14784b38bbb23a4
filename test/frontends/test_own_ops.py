"""The ops that front ends leave in their own dialects: scans, sorts, scatters and attention."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from exported import (
    Compiled,
    Function,
    check_torch,
    compile_torch,
    compute_in_jax,
    compute_in_torch,
    draw,
    expect_close,
    from_torch,
    run_jax,
)
from iree.compiler import ir, passmanager
from iree.compiler.extras.fx_importer import FxImporter
from torch.nn.functional import scaled_dot_product_attention as sdpa

import gemm_opt


def check_jax(function, arguments, device, limit=1e-5):
    compiled, results = run_jax(function, arguments, device)
    assert "plain kernel" not in compiled.remarks
    expect_close(results, compute_in_jax(function, arguments), limit)


def draw_array(*shape, below=None):
    random = np.random.default_rng(0)
    if below:
        return jnp.asarray(random.integers(below, size=shape), jnp.int32)
    return jnp.asarray(random.standard_normal(shape), jnp.float32)


@pytest.mark.parametrize(
    ("shape", "dimension"),
    [
        ((3, 1), 1),
        ((5, 64), 1),
        ((2, 65, 3), 1),
        ((1043, 2), 0),
        ((2, 2049), 1),
        ((70, 33), 0),
        ((2, 603, 32), 1),
    ],
)
def test_cumsum(device, shape, dimension):
    x = torch.randint(-99, 99, shape)
    check_torch(lambda x: x.cumsum(dimension), [x], device)


def test_a_narrow_cumsum_accumulates_in_f32(device):
    ones = torch.ones(2, 1000, dtype=torch.bfloat16)
    (sums,) = compile_torch(lambda x: x.cumsum(1), [ones], device)(ones)
    assert torch.equal(sums[1], torch.arange(1.0, 1001).bfloat16())


@pytest.mark.parametrize(("shape", "dimension"), [((100, 4, 8), 0), ((3, 4, 2500), 2)])
def test_a_batch_invariant_scan(device, shape, dimension):
    def scan(x):
        return compile_torch(lambda x: x.cumsum(dimension), [x], device, batch_invariant=True)(x)[0]

    (x,) = draw(shape, dtype=torch.float32)
    assert torch.equal(scan(x[:, :1].contiguous()), scan(x)[:, :1])


def test_gemm_run_checks_scans_and_sorts(tools, device):
    function = Function(lambda x: x.sort()[0].cumsum(0))
    source = tools.write(str(from_torch.export(function, (torch.ones(70, 90),))))
    result = tools.attempt("gemm-run", source, "--check", f"--device={device}")
    assert result.returncode == 0, result.stderr


JAX_SCANS = {
    "product": lambda x: jnp.cumprod(1 + x / 50, 1),
    "maximum": lambda x: jax.lax.cummax(x, 1),
    "backwards": lambda x: jax.lax.cumsum(x, 1, reverse=True),
    "log-sum-exp": lambda x: jax.lax.cumlogsumexp(x, 1),
}


@pytest.mark.parametrize("name", JAX_SCANS)
def test_jax_scans(device, name):
    check_jax(JAX_SCANS[name], [draw_array(3, 150)], device)


def draw_with_ties(*shape):
    torch.manual_seed(0)
    special = torch.tensor([torch.nan, torch.inf, -torch.inf, -0.0])
    values = torch.cat([torch.arange(-9.0, 9), special])
    return values[torch.randint(len(values), shape)]


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(
    ("shape", "dimension"),
    [((3, 1), 1), ((4, 64), 1), ((2, 77, 3), 1), ((300, 9), 1), ((2, 2049), 1), ((9001, 2), 0)],
)
def test_a_sort_is_stable_and_puts_nan_above_all(device, shape, dimension, descending):
    x = draw_with_ties(*shape)
    compiled = compile_torch(lambda x: tuple(x.sort(dimension, descending)), [x], device)
    expected = x.sort(dim=dimension, descending=descending, stable=True)
    expect_close(compiled(x), expected, 0)


@pytest.mark.parametrize(
    ("length", "k"),
    [(150, 1), (150, 5), (150, 32), (150, 150), (6150, 9), (10243, 50), (9000, 2048), (9000, 3000)],
)
def test_top_k(device, length, k):
    x = draw_with_ties(3, length).bfloat16()
    compiled = compile_torch(lambda x: tuple(x.topk(k)), [x], device)
    expected = x.sort(dim=1, descending=True, stable=True)
    expect_close(compiled(x), [each[:, :k] for each in expected], 0)


JAX_SORTS = {
    "argsort": lambda x: jnp.argsort(x, 0),
    "two keys": lambda x: jax.lax.sort((x, -jnp.arange(x.size).reshape(x.shape)), num_keys=2),
    "unsigned": lambda x: jnp.sort(jax.lax.bitcast_convert_type(x, jnp.uint32)),
    "top-k": lambda x: jax.lax.top_k(x, 7),
    "many keys": lambda x: jax.lax.sort(
        [jnp.roll(x, i, 1) > 0 for i in range(3)] + [x], num_keys=4
    ),
    "wide keys": lambda x: jax.lax.sort([jnp.roll(x, i, 1) for i in range(5)], num_keys=5),
}


@pytest.mark.parametrize("name", JAX_SORTS)
def test_jax_sorts(device, name):
    check_jax(JAX_SORTS[name], [jnp.asarray(draw_with_ties(9, 45).numpy())], device, 0)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_jax_top_k_orders_zeros_and_nan_by_their_sign(device, dtype):
    x = jnp.asarray(np.array([-np.nan, -0.0, 0, -3, np.nan, -np.inf, 2], np.float32).astype(dtype))
    _, (indices,) = run_jax(lambda x: jax.lax.top_k(x, 7)[1], [x], device)
    assert indices.tolist() == [4, 6, 2, 1, 3, 5, 0]


BOOLEANS = {
    "sort": lambda x, i, y: x.sort(descending=True)[0],
    "maximum": lambda x, i, y: x.scatter_reduce(0, i, y, "amax"),
    "minimum": lambda x, i, y: x.scatter_reduce(0, i, y, "amin"),
    "sum": lambda x, i, y: x.index_add(0, i, y),
}


@pytest.mark.parametrize("name", BOOLEANS)
def test_booleans_are_not_signed_numbers(device, name):
    x, y = torch.tensor([0, 1, 0, 1]).bool(), torch.tensor([1, 0, 1, 1]).bool()
    check_torch(BOOLEANS[name], [x, torch.tensor([0, 1, 2, 2]), y], device)


def test_integers_that_have_lost_their_signedness_are_refused():
    with pytest.raises(gemm_opt.CompileError, match="convert them to int16"):
        compile_torch(lambda x: x.sort()[0], [torch.tensor([200, 1]).byte()], "sim")
    with pytest.raises(gemm_opt.CompileError, match="use a sort"):
        run_jax(lambda x: jax.lax.top_k(x, 1), [jnp.ones(4, "uint32")], "sim")


def write_cache(cache, positions, new):
    cache = cache.clone()
    cache[:, :, positions] = new
    return cache


def test_a_cache_is_written_at_positions_on_the_device(device):
    cache, new = draw((2, 3, 20, 8), (2, 3, 3, 8))
    inputs = [cache, torch.tensor([7, -1, 0]), new]
    before = cache.clone()
    check_torch(write_cache, inputs, device, 0)
    assert torch.equal(cache, before)


TORCH_SCATTERS = {
    "index_add": lambda x, i, y: x.index_add(0, i, y),
    "scatter_add": lambda x, i, y: x.scatter_add(0, i[:, None].expand_as(y), y),
    "maximum": lambda x, i, y: x.scatter_reduce(0, i[:, None].expand_as(y), y, "amax"),
    "last wins": lambda x, i, y: x.scatter(0, i[:, None].expand_as(y), y),
}


@pytest.mark.parametrize("name", TORCH_SCATTERS)
def test_repeated_indices(device, name):
    x, y = draw((9, 4), (90, 4), dtype=torch.float32)
    compiled = check_torch(TORCH_SCATTERS[name], [x, torch.randint(7, (90,)), y], device, 1e-5)
    assert "plain kernel" not in compiled.remarks


@pytest.mark.parametrize("features", [1, 40])
@pytest.mark.parametrize("rows", [3, 2000])
def test_many_updates(device, rows, features):
    torch.manual_seed(0)
    x, y = (torch.randint(-9, 9, (count, features)).float() for count in (rows, 4500))
    check_torch(TORCH_SCATTERS["index_add"], [x, torch.randint(rows, (4500,)), y], device, 0)


def test_narrow_updates_of_one_row_accumulate_in_f32(device):
    inputs = [torch.zeros(3, 8).bfloat16(), torch.ones(1200).long(), torch.ones(1200, 8).bfloat16()]
    (sums,) = compile_torch(TORCH_SCATTERS["index_add"], inputs, device)(*inputs)
    assert sums[:, 0].tolist() == [0, 1200, 0]


def test_a_narrow_mean_counts_its_updates_in_f32(device):
    def average(x, i, y):
        return x.scatter_reduce(0, i, y, "mean", include_self=False)

    inputs = [torch.zeros(3).bfloat16(), torch.ones(600).long(), torch.ones(600).bfloat16()]
    assert compile_torch(average, inputs, device)(*inputs)[0][1] == 1


JAX_SCATTERS = {
    "subtract": lambda x, i, y: x.at[i].subtract(y),
    "multiply": lambda x, i, y: x.at[i].multiply(1 + y / 9),
    "columns": lambda x, i, y: x.T.at[:, i].min(y.T),
    "one element": lambda x, i, y: x.at[i[0] % 9, i[1] % 5].set(y[0, 0]),
    "segments": lambda x, i, y: jax.ops.segment_sum(y, i - 2, 6),
    "histogram": lambda x, i, y: jnp.bincount(i, length=9),
}


@pytest.mark.parametrize("name", JAX_SCATTERS)
def test_jax_scatters_drop_what_is_out_of_range(device, name):
    arguments = draw_array(9, 5), draw_array(100, below=12), draw_array(100, 5)
    check_jax(JAX_SCATTERS[name], arguments, device)


def test_jax_trains_an_embedding_with_integer_labels(device):
    def find_loss(weights, tokens, labels):
        table, head = weights
        chances = jax.nn.log_softmax(jnp.tanh(table[tokens]) @ head)
        return -jnp.take_along_axis(chances, labels[..., None], -1).mean()

    weights = draw_array(20, 32), draw_array(32, 24) / 6
    arguments = weights, draw_array(4, 18, below=20), draw_array(4, 18, below=24)
    check_jax(jax.value_and_grad(find_loss), arguments, device, 1e-4)


DYNAMIC = {
    "scan": lambda x, i: x.cumsum(0),
    "sort": lambda x, i: x.sort(0)[0],
    "scatter": lambda x, i: torch.ones(9, 2).index_add(0, i, x),
}


@pytest.mark.parametrize("name", DYNAMIC)
def test_dynamic_lengths(device, name):
    def draw_inputs(length):
        return [torch.randint(-9, 9, (length, 2)).float(), torch.randint(9, (length,))]

    shapes = (({0: torch.export.Dim("length")},) * 2,)
    compiled = compile_torch(DYNAMIC[name], draw_inputs(5), device, shapes, strict_shapes=True)
    for length in (0, 1, 2, 16, 17, 300, 4200):
        inputs = draw_inputs(length)
        expect_close(compiled(*inputs), [DYNAMIC[name](*inputs)], 0)


BATCHED = {
    "scan": lambda x: x.cumsum(1),
    "sort": lambda x: x.sort(1)[0],
    "top-k": lambda x: x.topk(20)[0],
}


@pytest.mark.parametrize("name", BATCHED)
@pytest.mark.parametrize("dimension", [0, 1])
def test_long_rows_with_one_dynamic_size(device, name, dimension):
    shapes = (({dimension: torch.export.Dim("size", min=21 * dimension)},),)
    compiled = compile_torch(BATCHED[name], [torch.ones(3, 2500)], device, shapes, True)
    for shape in [[(1, 2500), (5, 2500)], [(3, 21), (3, 2048), (3, 7000)]][dimension]:
        x = torch.randint(-999, 999, shape).float()
        expect_close(compiled(x), [BATCHED[name](x)], 0)


def compile_undecomposed(function, inputs, device, shapes=None):
    """Lowers `function` as torch-mlir does by default, which keeps fused attention."""
    program = torch.export.export(Function(function), tuple(inputs), dynamic_shapes=shapes)
    importer = FxImporter(context=ir.Context())
    importer.import_frozen_program(program.run_decompositions({}), func_name="forward")
    module = importer.module
    passmanager.PassManager.parse(from_torch.PIPELINE, module.context).run(module.operation)
    return Compiled(module, "forward", device)


ATTENTION = {
    "no mask": lambda q, k, v, mask: sdpa(q, k, v, scale=0.3),
    "causal": lambda q, k, v, mask: sdpa(q, k, v, is_causal=True),
    "bias": lambda q, k, v, mask: sdpa(q, k, v, mask),
    "a hidden row": lambda q, k, v, mask: sdpa(q, k, v, mask > mask[:, :, 5:6].amax(-1, True)),
    "shared heads": lambda q, k, v, mask: sdpa(q, k[:, :2], v[:, :2], enable_gqa=True),
}


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_is_one_kernel(device, name):
    inputs = draw(*[(2, 4, 150, 64)] * 3, (2, 1, 150, 150))
    compiled = compile_undecomposed(ATTENTION[name], inputs, device)
    assert "  chained:" in compiled.module.report, compiled.module.report
    assert compiled.launches == 1 + (name == "a hidden row"), compiled.module.report
    expect_close(compiled(*inputs), compute_in_torch(ATTENTION[name], inputs), 0.03)


@pytest.mark.parametrize(("dtype", "limit"), [(torch.float16, 0.005), (torch.float32, 1e-5)])
def test_attention_with_dynamic_sizes(device, dtype, limit):
    def attend(q, k, v):
        return sdpa(q, k, v, is_causal=True)

    shapes = (({0: torch.export.Dim("batch"), 2: torch.export.Dim("length")},) * 3,)
    compiled = compile_undecomposed(attend, draw(*[(2, 2, 9, 32)] * 3, dtype=dtype), device, shapes)
    inputs = draw(*[(3, 2, 70, 32)] * 3, dtype=dtype)
    expect_close(compiled(*inputs), compute_in_torch(attend, inputs), limit)


def test_attention_with_a_dynamic_batch_merges_its_heads(device):
    def attend(q, k, v):
        return sdpa(q, k, v, is_causal=True).transpose(1, 2).flatten(2)

    inputs = draw(*[(3, 2, 70, 32)] * 3)
    shapes = (({0: torch.export.Dim("batch")},) * 3,)
    compiled = compile_undecomposed(attend, inputs, device, shapes)
    assert compiled.launches == 1, compiled.module.report
    assert "the tiles that it hides are skipped" in compiled.module.report
    expect_close(compiled(*inputs), compute_in_torch(attend, inputs), 0.03)


def test_the_reciprocal_of_zero_is_infinite(device):
    check_torch(torch.reciprocal, [torch.tensor([0.0, -0.0, 4, torch.nan])], device, 0)


def test_a_batch_norm_runs_in_the_epilogue_of_its_convolution(device):
    torch.manual_seed(0)
    norm = torch.nn.BatchNorm2d(32)
    for each in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        each.data.uniform_(0.5, 2)
    model = torch.nn.Sequential(torch.nn.Conv2d(16, 32, 3, bias=False), norm, torch.nn.ReLU())
    model = model.eval().bfloat16().requires_grad_(False)
    (x,) = draw((2, 16, 10, 10))
    compiled = compile_torch(model, [x], device)
    report = compiled.module.report
    assert "memory-bound" not in report, report
    expect_close(compiled(x), [model.double()(x.double())], 0.03)

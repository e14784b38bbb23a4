"""Products and convolutions that are too thin for tensor cores as they stand."""

import pytest
import torch
from products import place
from test_conv import check, compiled, make  # noqa: F401

import gemm_opt
from gemm_opt._runtime import programs


def read_ir(jobs):
    (job,) = (job for key, job in jobs.items() if "shapes" not in dict(key[1:]))
    return job.result().handle.get_text("nvvm")


@pytest.mark.parametrize(
    ("image", "features", "taps", "options"),
    [
        ((2, 16, 6, 14), 16, (3, 3), {"padding": 1, "activation": "relu"}),
        ((1, 8, 8, 11), 8, (7, 7), {"padding": 3}),
        ((3, 6, 9, 9), 12, (3, 2), {"stride": 2, "dilation": (1, 2)}),
        ((1, 8, 12, 12), 8, (9, 9), {"padding": (0, 2)}),
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_depthwise(device, compiled, image, features, taps, options, layout):  # noqa: F811
    x = make(device, *image).contiguous(memory_format=layout)
    weight, bias = make(device, features, 1, *taps), make(device, features)
    check(device, x, weight, bias, groups=image[1], **options)
    assert "wgmma" not in read_ir(compiled)


@pytest.mark.parametrize(("side", "taps", "stride"), [(28, 3, 1), (27, 7, 1), (54, 5, 2)])
def test_depthwise_with_many_images_and_with_one(device, side, taps, stride):
    """The two take different kernels, which add in the same order."""
    x = make(device, 12, 64, side, side).contiguous(memory_format=torch.channels_last)
    weight = make(device, 64, 1, taps, taps)
    options = {"groups": 64, "padding": taps // 2, "stride": stride}
    check(device, x, weight, **options)
    x = x + torch.rand_like(x)
    many, one = (gemm_opt.conv2d(each, weight, device=device, **options) for each in (x, x[:1]))
    assert torch.equal(many[:1], one)


@pytest.mark.parametrize(("channels", "features"), [(4, 4), (8, 16), (3, 2)])
def test_small_groups(device, compiled, channels, features):  # noqa: F811
    x, weight = make(device, 2, 4 * channels, 5, 8), make(device, 4 * features, channels, 3, 3)
    check(device, x, weight, groups=4, padding=1)
    assert "wgmma" not in read_ir(compiled)


@pytest.mark.parametrize(
    ("channels", "groups", "taps", "options"),
    [
        (16, 8, (3, 3), {"padding": 1, "activation": "relu"}),
        (16, 4, (2, 3), {"stride": 2, "dilation": (1, 2)}),
        (8, 16, (3, 3), {"padding": 1}),
        (32, 6, (1, 1), {}),
        (32, 2, (3, 3), {"stride": 9, "padding": 1}),
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_groups_share_a_tile(device, compiled, channels, groups, taps, options, layout):  # noqa: F811
    width = channels * groups
    x = make(device, 2, width, 7, 11).contiguous(memory_format=layout)
    weight, bias = make(device, width, channels, *taps), make(device, width)
    check(device, x, weight, bias, groups=groups, **options)
    assert "mma.sync" in read_ir(compiled)


def test_merged_groups_keep_their_epilogue(device, compiled):  # noqa: F811
    x = make(device, 2, 128, 5, 5).contiguous(memory_format=torch.channels_last)
    check(device, x, make(device, 128, 16, 3, 3), make(device, 128), groups=8, activation="relu")
    ((source, *_), *_) = compiled
    assert "memory-bound" not in gemm_opt.compile(source, device=device).report


@pytest.mark.parametrize("groups", [4, 8, 16])
def test_groups_of_one_tile_keep_their_infinities(device, groups):
    x, weight = make(device, 1, 128, 5, 5), make(device, 128, 128 // groups, 3, 3).abs() + 1
    x[0, 20, 2, 2], weight[100, 3, 1, 1] = torch.inf, torch.nan
    y = gemm_opt.conv2d(x, weight, groups=groups, padding=1, device=device).cpu()
    expected = torch.conv2d(x.cpu().float(), weight.cpu().float(), groups=groups, padding=1)
    assert torch.equal(y.isinf(), expected.isinf())
    assert torch.equal(y.isnan(), expected.isnan())


@pytest.mark.parametrize(
    ("channels", "taps", "options"),
    [
        (3, (3, 3), {"stride": 2, "padding": 1, "activation": "relu"}),
        (3, (7, 7), {"stride": 2, "padding": 3}),
        (3, (4, 4), {"stride": 4}),
        (1, (2, 5), {"dilation": 2, "padding": (0, 3)}),
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_stems(device, channels, taps, options, layout):
    x = make(device, 2, channels, 13, 18).contiguous(memory_format=layout)
    check(device, x, make(device, 16, channels, *taps), make(device, 16), **options)


def test_a_stem_spreads_no_infinity(device):
    """The folded channels are padded with zeros, and not with a neighbour's elements."""
    x, weight = make(device, 1, 3, 8, 8), make(device, 8, 3, 3, 3).abs() + 1
    x[0, 0, 4, 4] = torch.inf
    check(device, x, weight)


@pytest.mark.parametrize(
    ("m", "n", "k", "layout"),
    [
        (1, 24, 1000, "nn"),
        (11, 36, 130, "tn"),
        (70, 3, 64, "nt"),
        (3, 8, 66000, "nt"),
        (2, 1, 66000, "nn"),
    ],
)
def test_f32_with_few_rows_or_columns(device, compiled, layout, m, n, k):  # noqa: F811
    def draw(rows, columns, transposed):
        shape = (columns, rows) if transposed else (rows, columns)
        x = torch.randint(-4, 5, shape, device=place(device)).float()
        return x.T if transposed else x

    a, b = draw(m, k, layout[0] == "t"), draw(k, n, layout[1] == "t")
    bias = draw(1, n, False)[0] if layout == "nn" else None
    expected = a.double() @ b.double() + (0 if bias is None else bias)
    actual = gemm_opt.matmul(a, b, bias=bias, activation="relu", device=device)
    assert torch.equal(actual.double(), expected.relu())
    assert "wgmma" not in read_ir(compiled)


@pytest.mark.parametrize("layout", ["nt", "nn", "tn"])
@pytest.mark.parametrize(("m", "n", "k"), [(2, 830, 1070), (62, 134, 4100), (33, 300, 70)])
def test_few_rows_read_an_unaligned_weight_in_place(device, layout, m, n, k):
    torch.manual_seed(0)
    a, b = (torch.randint(-2, 3, shape).half() for shape in ((m, k), (k, n)))
    expected = (a.float() @ b.float()).half()
    a, b = (each.to(place(device)) for each in (a, b))
    a = a.T.contiguous().T if layout[0] == "t" else a
    b = b.T.contiguous().T if layout[1] == "t" else b
    with programs.record_calls() as calls:
        assert torch.equal(gemm_opt.matmul(a, b, device=device).cpu(), expected)
    (source,) = {call.source for call in calls}
    assert "repacked:      B" not in gemm_opt.compile(source).report


@pytest.mark.gpu
def test_no_block_exits_while_its_cluster_reads_its_sums():
    """Most of this tile lies past the result's edge, where no store waits for a block's loads."""
    x, weight, bias = (
        torch.randint(-1, 2, shape, device="cuda").bfloat16()
        for shape in ((7, 7, 7, 224), (96, 3, 3, 224), (96,))
    )
    x, weight = x.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2)
    expected = torch.nn.functional.conv2d(x.double(), weight.double(), bias.double(), 2, 1).relu()
    gemm_opt.conv2d(x, weight, bias, 2, 1, activation="relu")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(500):
            y = gemm_opt.conv2d(x, weight, bias, 2, 1, activation="relu").neg_()
    for _ in range(100):
        graph.replay()
    assert torch.equal(-y, expected.bfloat16())

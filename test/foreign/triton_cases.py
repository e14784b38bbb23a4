"""Each case names a function of triton_launches.py, and gives its arguments."""

# Triton reads sums of 64 rows in a fifth shape, 16x32bx2.
SHAPES = ["32x32b", "16x64b", "16x128b", "16x256b"]
# The filter's size, the output's height and width, the padding, the stride and the dilation.
WINDOW = (3, 8, 8, 2, 2, 2)
# Triton divides a tile among blocks by adding to the first column, so in a cluster a tile must lie
# in one row of the output, with a stride of 1.
WIDE_WINDOW = (3, 2, 256, 2, 1, 2)

CASES = {
    **{kind: ("matmul", {"kind": kind}) for kind in ["f16", "bf16"]},
    **{
        kind: ("matmul", {"kind": kind, "tile": (128, 128, 128)}) for kind in ["e4m3", "e5m2", "i8"]
    },
    "tf32": ("matmul", {"kind": "f32", "tile": (128, 128, 32)}),
    **{layout: ("matmul", {"layout": layout}) for layout in ["nn", "tn", "tt"]},
    "e4m3_transposed": ("matmul", {"kind": "e4m3", "layout": "tn"}),
    "narrow_transposed": ("matmul", {"tile": (128, 32, 64), "layout": "nn"}),
    "swizzle_64": ("matmul", {"tile": (128, 128, 32)}),
    "swizzle_32": ("matmul", {"tile": (128, 128, 16)}),
    "64_rows": ("matmul", {"tile": (64, 128, 64)}),
    "256_columns": ("matmul", {"tile": (128, 256, 32), "warps": 8}),
    "roles": ("matmul", {"roles": True, "kind": "bf16", "tile": (128, 256, 64)}),
    "sm_90": ("matmul", {"chip": 90, "layout": "nn"}),
    "sm_120": ("matmul", {"chip": 120, "tile": (64, 64, 64)}),
    "sm_120_e4m3": ("matmul", {"chip": 120, "kind": "e4m3", "tile": (64, 64, 64)}),
    **{name: ("scaled_matmul", {"name": name}) for name in ["mxfp8", "mxfp4", "nvfp4"]},
    "nvfp4_256_columns": ("scaled_matmul", {"name": "nvfp4", "tile": (128, 256)}),
    **{
        f"sm_120_{name}": ("scaled_matmul", {"name": name, "chip": 120})
        for name in ["mxfp8", "mxfp4", "nvfp4"]
    },
    **{shape: ("explicit_matmul", {"shape": shape}) for shape in SHAPES},
    "64_rows_16x256b": ("explicit_matmul", {"shape": "16x256b", "rows": 64}),
    "pair": ("explicit_matmul", {"cluster": (2, 1)}),
    "pair_of_128_rows": ("explicit_matmul", {"cluster": (2, 1), "rows": 64}),
    "multicast": ("explicit_matmul", {"cluster": (1, 2)}),
    "pairs_with_multicast": ("explicit_matmul", {"cluster": (2, 2)}),
    "im2col": ("explicit_matmul", {"window": WINDOW}),
    "im2col_in_pairs": ("explicit_matmul", {"cluster": (2, 2), "window": WIDE_WINDOW}),
    "launch_control": ("stolen_work", {"blocks": 1}),
    "launch_control_in_clusters": ("stolen_work", {"blocks": 2}),
}

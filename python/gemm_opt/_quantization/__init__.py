"""Quantised models: their layers, `quantize_model` and `load_quantized`.

PyTorch is optional, so this file imports nothing.
"""

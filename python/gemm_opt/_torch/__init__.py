"""The PyTorch integration that all operations share.

PyTorch is optional, so this file imports nothing.
"""

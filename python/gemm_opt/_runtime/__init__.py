"""Compiles MLIR through the C API, and launches the result on the arrays of any framework."""

"""`Int4Weight` and `int4_matmul`: products with quantised weights."""

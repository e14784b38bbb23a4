"""`grouped_matmul` and `scaled_matmul`: mixture-of-experts products, and fp8 with scales."""

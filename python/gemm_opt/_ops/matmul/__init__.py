"""`matmul`: dense and batched products, with a bias and an activation."""

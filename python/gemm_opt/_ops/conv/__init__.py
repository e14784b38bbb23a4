"""`conv2d`: two-dimensional convolutions, with a bias and an activation."""

"""The back end of `torch.compile`, which is Inductor with one more pass over its ATen graph.

`partition` finds regions: products, with the ops around them. `region` writes each as a linalg
function, through the rules in `lowerings`, and `region_op` is the op that takes its place in the
graph. What fuses inside a region is the compiler's decision.
"""

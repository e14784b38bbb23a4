module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %copies = transform.structured.match ops{["linalg.copy"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.copy_to_async %copies stages 32 : !transform.any_op
    transform.yield
  }

  transform.named_sequence @suppressed(%root: !transform.any_op {transform.readonly}) {
    transform.include @__transform_main failures(suppress) (%root) : (!transform.any_op) -> ()
    transform.yield
  }
}

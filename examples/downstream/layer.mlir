func.func @layer(%a: memref<200x72xf16>, %b: memref<72x136xf16>, %c: memref<200x136xf32>) {
  "toy.accumulate"(%a, %b, %c) : (memref<200x72xf16>, memref<72x136xf16>, memref<200x136xf32>) -> ()
  return
}

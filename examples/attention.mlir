// Causal attention in plain linalg, which becomes one kernel. The dimensions are the batch, the
// heads of K and V, the query heads that share each of those, the tokens, and a head's columns.
!q = tensor<1x2x2x384x64xbf16>
!kv = tensor<1x2x384x64xbf16>
!scores = tensor<1x2x2x384x384xf32>
!weights = tensor<1x2x2x384x384xbf16>

func.func @attention(%q: !q, %k: !kv, %v: !kv) -> !q {
  %scale = arith.constant 0.125 : f32
  %hidden = arith.constant 0xFF800000 : f32
  %zero = arith.constant 0.0 : f32
  %blank = tensor.empty() : !scores
  %zeros = linalg.fill ins(%zero : f32) outs(%blank : !scores) -> !scores
  %products = linalg.contract
      indexing_maps = [affine_map<(b, h, g, m, k, d) -> (b, h, g, m, d)>,
                       affine_map<(b, h, g, m, k, d) -> (b, h, k, d)>,
                       affine_map<(b, h, g, m, k, d) -> (b, h, g, m, k)>]
      ins(%q, %k : !q, !kv) outs(%zeros : !scores) -> !scores
  %scores = linalg.map ins(%products : !scores) outs(%blank : !scores) (%product: f32, %old: f32) {
    %query = linalg.index 3 : index
    %key = linalg.index 4 : index
    %visible = arith.cmpi sle, %key, %query : index
    %scaled = arith.mulf %product, %scale : f32
    %score = arith.select %visible, %scaled, %hidden : f32
    linalg.yield %score : f32
  }
  %softmax = linalg.softmax dimension(4) ins(%scores : !scores) outs(%blank : !scores) -> !scores
  %narrow = tensor.empty() : !weights
  %weights = linalg.copy ins(%softmax : !scores) outs(%narrow : !weights) -> !weights
  %empty = tensor.empty() : !q
  %none = arith.constant 0.0 : bf16
  %start = linalg.fill ins(%none : bf16) outs(%empty : !q) -> !q
  %result = linalg.contract
      indexing_maps = [affine_map<(b, h, g, m, n, k) -> (b, h, g, m, k)>,
                       affine_map<(b, h, g, m, n, k) -> (b, h, k, n)>,
                       affine_map<(b, h, g, m, n, k) -> (b, h, g, m, n)>]
      ins(%weights, %v : !weights, !kv) outs(%start : !q) -> !q
  return %result : !q
}

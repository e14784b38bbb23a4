// kernels: 1
!w = tensor<200x384xbf16>
!s = tensor<3x200xbf16>
#id = affine_map<(n, k) -> (n, k)>
#group = affine_map<(n, k) -> (k floordiv 128, n)>
func.func @four_bits(%a: tensor<20x384xbf16>, %q: tensor<200x384xi4>, %s: !s, %z: !s) -> tensor<20x200xf32> {
  %empty = tensor.empty() : !w
  %w = linalg.generic {indexing_maps = [#id, #group, #group, #id], iterator_types = ["parallel", "parallel"]}
      ins(%q, %s, %z : tensor<200x384xi4>, !s, !s) outs(%empty : !w) {
  ^bb0(%code: i4, %scale: bf16, %point: bf16, %unused: bf16):
    %real = arith.uitofp %code : i4 to bf16
    %centred = arith.subf %real, %point : bf16
    %weight = arith.mulf %centred, %scale : bf16
    linalg.yield %weight : bf16
  } -> !w
  %zero = arith.constant dense<0.0> : tensor<20x200xf32>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %w : tensor<20x384xbf16>, !w) outs(%zero : tensor<20x200xf32>) -> tensor<20x200xf32>
  return %y : tensor<20x200xf32>
}

// -----
// Groups are a dimension, which is merged afterwards. The scales are repacked.
// kernels: 2
// flags: --input=70x160xf16
!w = tensor<72x5x32xf16>
#id = affine_map<(n, g, k) -> (n, g, k)>
func.func @signed_groups_of_32(%a: tensor<?x160xf16>, %q: tensor<72x5x32xi4>, %s: tensor<72x5xf16>) -> tensor<?x72xf32> {
  %empty = tensor.empty() : !w
  %groups = linalg.generic {indexing_maps = [#id, affine_map<(n, g, k) -> (n, g)>, #id], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%q, %s : tensor<72x5x32xi4>, tensor<72x5xf16>) outs(%empty : !w) {
  ^bb0(%code: i4, %scale: f16, %unused: f16):
    %wide = arith.extsi %code : i4 to i32
    %real = arith.sitofp %wide : i32 to f16
    %weight = arith.mulf %real, %scale : f16
    linalg.yield %weight : f16
  } -> !w
  %w = tensor.collapse_shape %groups [[0], [1, 2]] : !w into tensor<72x160xf16>
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : tensor<?x160xf16>
  %out = tensor.empty(%m) : tensor<?x72xf32>
  %init = linalg.fill ins(%zero : f32) outs(%out : tensor<?x72xf32>) -> tensor<?x72xf32>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %w : tensor<?x160xf16>, tensor<72x160xf16>) outs(%init : tensor<?x72xf32>) -> tensor<?x72xf32>
  return %y : tensor<?x72xf32>
}

// -----
// Both reductions stay, and the zero points are integers.
// kernels: 1
!w = tensor<48x3x64xf16>
#id = affine_map<(n, g, k) -> (n, g, k)>
#group = affine_map<(n, g, k) -> (g, n)>
func.func @two_reductions(%a: tensor<9x3x64xf16>, %q: tensor<48x3x64xi4>, %z: tensor<3x48xi8>, %s: tensor<3x48xf32>, %c: tensor<9x48xf32>) -> tensor<9x48xf32> {
  %empty = tensor.empty() : !w
  %w = linalg.generic {indexing_maps = [#group, #group, #id, #id], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%s, %z, %q : tensor<3x48xf32>, tensor<3x48xi8>, tensor<48x3x64xi4>) outs(%empty : !w) {
  ^bb0(%scale: f32, %point: i8, %code: i4, %unused: f16):
    %wide = arith.extui %code : i4 to i8
    %centred = arith.subi %wide, %point : i8
    %real = arith.sitofp %centred : i8 to f32
    %weight = arith.mulf %real, %scale : f32
    %narrow = arith.truncf %weight : f32 to f16
    linalg.yield %narrow : f16
  } -> !w
  %y = linalg.contract indexing_maps = [affine_map<(m, n, g, k) -> (m, g, k)>, affine_map<(m, n, g, k) -> (n, g, k)>, affine_map<(m, n, g, k) -> (m, n)>]
      ins(%a, %w : tensor<9x3x64xf16>, !w) outs(%c : tensor<9x48xf32>) -> tensor<9x48xf32>
  return %y : tensor<9x48xf32>
}

// -----
// A scale for each column, and weights that are stored k x n and repacked.
// kernels: 2
!w = tensor<200x80xbf16>
#id = affine_map<(k, n) -> (k, n)>
func.func @eight_bits(%a: tensor<150x200xbf16>, %q: tensor<200x80xi8>, %s: tensor<80xbf16>, %c: tensor<150x80xf32>) -> tensor<150x80xf32> {
  %empty = tensor.empty() : !w
  %w = linalg.generic {indexing_maps = [#id, affine_map<(k, n) -> (n)>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%q, %s : tensor<200x80xi8>, tensor<80xbf16>) outs(%empty : !w) {
  ^bb0(%code: i8, %scale: bf16, %unused: bf16):
    %real = arith.sitofp %code : i8 to bf16
    %weight = arith.mulf %real, %scale : bf16
    linalg.yield %weight : bf16
  } -> !w
  %y = linalg.matmul ins(%a, %w : tensor<150x200xbf16>, !w) outs(%c : tensor<150x80xf32>) -> tensor<150x80xf32>
  return %y : tensor<150x80xf32>
}

// -----
// kernels: 1
!w = tensor<200x384xbf16>
!s = tensor<3x200xbf16>
#id = affine_map<(n, k) -> (n, k)>
#group = affine_map<(n, k) -> (k floordiv 128, n)>
func.func @interleaved_bits(%a: tensor<20x384xbf16>, %bytes: tensor<200x192xi8>, %s: !s) -> tensor<20x200xf32> {
  %z = arith.constant dense<7.0> : !s
  %q = gemm.unpack %bytes interleaved : tensor<200x192xi8> to tensor<200x384xi4>
  %empty = tensor.empty() : !w
  %w = linalg.generic {indexing_maps = [#id, #group, #group, #id], iterator_types = ["parallel", "parallel"]}
      ins(%q, %s, %z : tensor<200x384xi4>, !s, !s) outs(%empty : !w) {
  ^bb0(%code: i4, %scale: bf16, %point: bf16, %unused: bf16):
    %real = arith.uitofp %code : i4 to bf16
    %centred = arith.subf %real, %point fastmath<reassoc> : bf16
    %weight = arith.mulf %centred, %scale : bf16
    linalg.yield %weight : bf16
  } -> !w
  %zero = arith.constant dense<0.0> : tensor<20x200xf32>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %w : tensor<20x384xbf16>, !w) outs(%zero : tensor<20x200xf32>) -> tensor<20x200xf32>
  return %y : tensor<20x200xf32>
}

// -----
// kernels: 1
// The kernel computes both operands: A in shared memory, and the weights in registers.
!x = tensor<3x384xbf16>
!w = tensor<200x384xbf16>
!s = tensor<3x200xbf16>
#id = affine_map<(n, k) -> (n, k)>
func.func @four_bits_after_a_gate(%x: !x, %y: !x, %q: tensor<200x384xi4>, %s: !s) -> tensor<3x200xf32> {
  %a = arith.mulf %x, %y : !x
  %empty = tensor.empty() : !w
  %w = linalg.generic {indexing_maps = [#id, affine_map<(n, k) -> (k floordiv 128, n)>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%q, %s : tensor<200x384xi4>, !s) outs(%empty : !w) {
  ^bb0(%code: i4, %scale: bf16, %unused: bf16):
    %real = arith.sitofp %code : i4 to bf16
    %weight = arith.mulf %real, %scale : bf16
    linalg.yield %weight : bf16
  } -> !w
  %zero = arith.constant dense<0.0> : tensor<3x200xf32>
  %result = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %w : !x, !w) outs(%zero : tensor<3x200xf32>) -> tensor<3x200xf32>
  return %result : tensor<3x200xf32>
}

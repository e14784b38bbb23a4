module {
  func.func @forward(%arg0: tensor<32x64x112x112xbf16>) -> tensor<32x64x56x56xbf16> {
    %cst = arith.constant 0xFF80 : bf16
    %padded = tensor.pad %arg0 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg1: index, %arg2: index, %arg3: index, %arg4: index):
      tensor.yield %cst : bf16
    } : tensor<32x64x112x112xbf16> to tensor<32x64x114x114xbf16>
    %0 = tensor.empty() : tensor<32x64x56x56xbf16>
    %1 = linalg.fill ins(%cst : bf16) outs(%0 : tensor<32x64x56x56xbf16>) -> tensor<32x64x56x56xbf16>
    %2 = tensor.empty() : tensor<3x3xbf16>
    %3 = linalg.pooling_nchw_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%padded, %2 : tensor<32x64x114x114xbf16>, tensor<3x3xbf16>) outs(%1 : tensor<32x64x56x56xbf16>) -> tensor<32x64x56x56xbf16>
    return %3 : tensor<32x64x56x56xbf16>
  }
}

module {
  func.func @forward(%arg0: tensor<256x2048x7x7xbf16>) -> tensor<256x7x7x2048xbf16> {
    %0 = tensor.empty() : tensor<256x7x7x2048xbf16>
    %transposed = linalg.transpose ins(%arg0 : tensor<256x2048x7x7xbf16>) outs(%0 : tensor<256x7x7x2048xbf16>) permutation = [0, 2, 3, 1] 
    return %transposed : tensor<256x7x7x2048xbf16>
  }
}

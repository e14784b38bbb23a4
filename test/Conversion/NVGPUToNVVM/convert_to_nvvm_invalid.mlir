// RUN: gemm-opt %s --gemm-convert-to-nvvm --split-input-file --verify-diagnostics

module attributes {gemm.chip = "sm_80"} {
  gpu.module @gemm_kernels {
    func.func @kernel() {
      // expected-error @below {{sm_80 lacks 'gemm.cluster_barrier', which needs sm_90a}}
      gemm.cluster_barrier
      return
    }
  }
}

// -----

gpu.module @gemm_kernels {
  func.func @kernel() {
    // expected-error @below {{has no place in the kernel's shared memory}}
    %bytes = memref.alloc() : memref<64xi8, 3>
    return
  }
}

// -----

// expected-error @below {{names that start with gemmrt or __gemm are reserved}}
func.func @gemmrtLaunch() {
  return
}

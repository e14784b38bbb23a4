gemm_add_library(GemmIR
  Dialect.cpp
  InputOps.cpp
  KernelBuilder.cpp
  Recompute.cpp
  RoleBudget.cpp
  TensorMap.cpp
  TileLayout.cpp
  Utils.cpp
  Verifiers.cpp
  Views.cpp
  WindowElement.cpp
  LINK_LIBS GemmTarget)

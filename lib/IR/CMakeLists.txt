gemm_add_library(GemmIR
  Dialect.cpp
  HardwareOps.cpp
  InputOps.cpp
  KernelBuilder.cpp
  MmaOps.cpp
  Pairing.cpp
  Recompute.cpp
  RingOps.cpp
  RoleBudget.cpp
  TensorMap.cpp
  TileLayout.cpp
  TileOps.cpp
  Utils.cpp
  Views.cpp
  WindowElement.cpp
  LINK_LIBS GemmTarget)

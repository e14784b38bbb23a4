gemm_add_library(GemmIR
  CpAsyncLoader.cpp
  Dialect.cpp
  KernelBuilder.cpp
  Placement.cpp
  Recompute.cpp
  Resources.cpp
  Schedulers.cpp
  TensorMap.cpp
  TileLayout.cpp
  TmaLoader.cpp
  Verifiers.cpp
  Views.cpp
  WgmmaAtom.cpp
  LINK_LIBS GemmTarget)

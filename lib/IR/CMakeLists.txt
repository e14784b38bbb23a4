gemm_add_library(GemmIR
  Dialect.cpp
  GridScheduler.cpp
  KernelBuilder.cpp
  PersistentScheduler.cpp
  Resources.cpp
  TensorMap.cpp
  TileLayout.cpp
  TmaLoader.cpp
  Verifiers.cpp
  WgmmaAtom.cpp
  LINK_LIBS GemmTarget)

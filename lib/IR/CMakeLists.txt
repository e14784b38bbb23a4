gemm_add_library(GemmIR
  CpAsyncLoader.cpp
  Dialect.cpp
  GridScheduler.cpp
  KernelBuilder.cpp
  PersistentScheduler.cpp
  Placement.cpp
  Recompute.cpp
  Resources.cpp
  SplitKScheduler.cpp
  StreamKScheduler.cpp
  TensorMap.cpp
  TileLayout.cpp
  TmaLoader.cpp
  Verifiers.cpp
  Views.cpp
  WgmmaAtom.cpp
  LINK_LIBS GemmTarget)

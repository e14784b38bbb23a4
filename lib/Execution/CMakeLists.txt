gemm_add_library(GemmExecution
  Arguments.cpp
  Array.cpp
  Executor.cpp
  HostCode.cpp
  Npy.cpp
  Runner/RunnerUtils.cpp
  LINK_LIBS GemmCompiler GemmPtxReader GemmSimulator)

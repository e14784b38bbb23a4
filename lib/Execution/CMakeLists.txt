gemm_add_library(GemmExecution
  Arguments.cpp
  Array.cpp
  Executor.cpp
  HostCode.cpp
  Npy.cpp
  RunnerUtils.cpp
  LINK_LIBS GemmCompiler GemmSimulator)

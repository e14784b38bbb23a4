gemm_add_library(GemmExecution
  HostCode.cpp
  RunnerUtils.cpp
  LINK_LIBS GemmCompiler GemmSimulator)

gemm_add_tool(gemm-opt gemm-opt/gemm-opt.cpp LINK_LIBS GemmConversion)

gemm_add_tool(gemm-compile gemm-compile/gemm-compile.cpp
  LINK_LIBS GemmCompiler)
add_dependencies(gemm-compile gemm_runtime)

gemm_add_tool(gemm-run
  gemm-run/Arguments.cpp
  gemm-run/Array.cpp
  gemm-run/Compare.cpp
  gemm-run/Contract.cpp
  gemm-run/Executor.cpp
  gemm-run/Npy.cpp
  gemm-run/Reference.cpp
  gemm-run/gemm-run.cpp
  LINK_LIBS GemmCompiler GemmSimulator)

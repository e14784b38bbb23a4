gemm_add_library(GemmCompiler
  CodeGen.cpp
  Dialects.cpp
  Header.cpp
  Libdevice.cpp
  Lowering.cpp
  Object.cpp
  OneCall.cpp
  Profile.cpp
  Ptx.cpp
  Ptxas.cpp
  Report.cpp
  Subprocess.cpp
  Tool.cpp
  Toolkit.cpp
  Trace.cpp
  LINK_LIBS GemmConversion)
target_compile_definitions(GemmCompiler PRIVATE
  GEMM_BUILD_PTXAS="${GEMM_PTXAS}" GEMM_VERSION="${PROJECT_VERSION}")

gemm_add_library(GemmCompiler
  CodeGen.cpp
  Dialects.cpp
  Header.cpp
  Libdevice.cpp
  Lowering.cpp
  Object.cpp
  Profile.cpp
  Ptx.cpp
  Ptxas.cpp
  Report.cpp
  Subprocess.cpp
  Tool.cpp
  Toolkit.cpp
  Trace.cpp
  LINK_LIBS GemmConversion)
set_source_files_properties(Toolkit.cpp PROPERTIES
  COMPILE_DEFINITIONS GEMM_BUILD_PTXAS="${GEMM_PTXAS}")
set_source_files_properties(Tool.cpp PROPERTIES
  COMPILE_DEFINITIONS GEMM_VERSION="${PROJECT_VERSION}")

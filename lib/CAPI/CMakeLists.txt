gemm_add_library(GemmCAPI
  Gemm.cpp
  Lowered.cpp
  Registration.cpp Workspace.cpp
  LINK_LIBS GemmExecution)
set_source_files_properties(Gemm.cpp PROPERTIES
  COMPILE_DEFINITIONS GEMM_VERSION="${PROJECT_VERSION}")

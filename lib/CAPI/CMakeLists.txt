gemm_add_library(GemmCAPI
  Gemm.cpp
  Lowered.cpp
  Options.cpp
  Registration.cpp
  Tuner.cpp
  Workspace.cpp
  LINK_LIBS GemmTuning)
set_source_files_properties(Gemm.cpp PROPERTIES
  COMPILE_DEFINITIONS GEMM_VERSION="${PROJECT_VERSION}")

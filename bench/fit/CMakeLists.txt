gemm_add_objects(GemmFitTool Fit.cpp Samples.cpp gemm-fit.cpp
  LINK_LIBS GemmCompiler)
add_executable(gemm-fit)
target_link_libraries(gemm-fit PRIVATE GemmFitTool)

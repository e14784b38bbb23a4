# Plain C with no LLVM in it, so that compiled objects can go anywhere.
add_library(gemm_runtime STATIC
  BFloat16.c Call.c Driver.c Launch.c Memory.c Records.c)
target_include_directories(gemm_runtime PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_include_directories(gemm_runtime SYSTEM PUBLIC ${GEMM_CUDA_INCLUDE_DIR})
target_compile_options(gemm_runtime PRIVATE ${GEMM_WARNINGS})
target_link_libraries(gemm_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

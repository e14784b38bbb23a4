# Plain C with no LLVM in it, so that compiled objects can go anywhere.
add_library(gemm_runtime STATIC
  BFloat16.c Call.c Close.c Driver.c HostOps.c Launch.c Memory.c Overlap.c
  Records.c TensorMaps.c)
target_include_directories(gemm_runtime PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_include_directories(gemm_runtime SYSTEM PUBLIC
  $<BUILD_INTERFACE:${GEMM_CUDA_INCLUDE_DIR}>)
target_compile_options(gemm_runtime PRIVATE ${GEMM_WARNINGS})
target_link_libraries(gemm_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

add_library(gemm_cuda_runtime SHARED Mgpu.c MgpuTensorMaps.c)
target_compile_options(gemm_cuda_runtime PRIVATE ${GEMM_WARNINGS})
target_link_libraries(gemm_cuda_runtime PRIVATE gemm_runtime)
target_link_options(gemm_cuda_runtime PRIVATE LINKER:--exclude-libs,ALL)

gemm_export(gemm_runtime Runtime)
gemm_export(gemm_cuda_runtime CudaRuntime)

# Finds the two pieces of CUDA that the project uses: cuda.h, to build the
# runtime, and ptxas. Either a toolkit or NVIDIA's wheels can supply them.

set(GEMM_CUDA_ROOT "" CACHE PATH "Folder with bin/ptxas and include/cuda.h")
set(roots ${GEMM_CUDA_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)

find_path(GEMM_CUDA_INCLUDE_DIR cuda.h HINTS ${roots}
  PATH_SUFFIXES include nvidia/cu13/include)
if(NOT GEMM_CUDA_INCLUDE_DIR)
  message(FATAL_ERROR "cuda.h was not found. Set GEMM_CUDA_ROOT to a CUDA "
    "toolkit, or run scripts/build, which fetches NVIDIA's wheels.")
endif()

# This ptxas is only a fallback: the tools search for ptxas again when they run.
find_program(GEMM_PTXAS ptxas HINTS ${roots} PATH_SUFFIXES bin)

gemm_add_library(GemmSupport Jit.cpp MultiplyAdd.cpp Source.cpp)

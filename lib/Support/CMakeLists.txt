gemm_add_library(GemmSupport Bytecode.cpp Jit.cpp Limits.cpp MultiplyAdd.cpp Source.cpp)

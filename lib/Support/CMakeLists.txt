gemm_add_library(GemmSupport Bytecode.cpp Jit.cpp MultiplyAdd.cpp Source.cpp)

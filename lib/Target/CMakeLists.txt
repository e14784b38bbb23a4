gemm_add_library(GemmTarget Chip.cpp)

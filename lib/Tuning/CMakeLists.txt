gemm_add_library(GemmTuning
  Tuner.cpp
  LINK_LIBS GemmReference)

gemm_add_library(GemmAnalysis
  Addresses.cpp
  Contraction.cpp
  ConvolutionLoops.cpp
  Decoding.cpp
  KernelStructure.cpp
  Operands.cpp
  Placement.cpp
  Resources.cpp
  Uniformity.cpp
  UserKernel.cpp
  LINK_LIBS GemmIR)

gemm_add_library(GemmCopies
  Addresses.cpp
  Batch.cpp
  Copies.cpp
  CpAsyncTransfer.cpp
  Pipelining.cpp
  TmaTransfer.cpp
  Transfer.cpp
  Uniformity.cpp
  UserKernel.cpp
  LINK_LIBS GemmIR)

gemm_add_library(GemmReference
  Check.cpp
  Compare.cpp
  Contract.cpp
  Reference.cpp
  LINK_LIBS GemmExecution)

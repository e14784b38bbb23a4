# The whole conversion from linalg to NVVM. Other compilers link this library,
# as GemmOpt::Conversion.
gemm_add_library(GemmConversion
  InitAll.cpp
  Pipelines.cpp
  LINK_LIBS GemmLowering)

gemm_add_library(GemmTransformOps
  TransformOps.cpp
  LINK_LIBS GemmTransforms)

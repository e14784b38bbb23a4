gemm_add_library(GemmTransforms
  Contraction.cpp
  CopyToAsync.cpp
  MatmulToMma.cpp
  Multibuffer.cpp
  Multicast.cpp
  OverlapMma.cpp
  Pipeline.cpp
  PromoteOperands.cpp
  Schedule.cpp
  SpecializeWarps.cpp
  StageOutput.cpp
  TileToKernel.cpp
  Utils.cpp
  LINK_LIBS GemmIR)

gemm_add_library(GemmPtxReader
  Barriers.cpp
  Copies.cpp
  Floats.cpp
  Instruction.cpp
  Integers.cpp
  Kernel.cpp
  Lexer.cpp
  Mmas.cpp
  Moves.cpp
  Parser.cpp
  PtxReader.cpp
  Tcgen05.cpp
  LINK_LIBS GemmSupport)

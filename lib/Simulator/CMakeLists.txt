set(Boost_USE_STATIC_LIBS ${GEMM_STATIC_LLVM})
find_package(Boost 1.69 REQUIRED CONFIG COMPONENTS context)

gemm_add_library(GemmSimulator
  BarrierOps.cpp
  CpAsyncOps.cpp
  Deadlock.cpp
  Driver.cpp
  InstructionDescriptor.cpp
  LaunchControlOps.cpp
  MBarrierOps.cpp
  Machine.cpp
  MathOps.cpp
  Matrix.cpp
  Memory.cpp
  MmaSyncOps.cpp
  Printf.cpp
  Program.cpp
  SpecialRegisters.cpp
  Tcgen05MmaOps.cpp
  TensorMap.cpp
  TensorMemory.cpp
  TensorMemoryOps.cpp
  ThreadOps.cpp
  TmaOps.cpp
  WgmmaOps.cpp
  LINK_LIBS GemmSupport gemm_runtime)
target_link_libraries(GemmSimulator PRIVATE Boost::context)

# Finds MLIR and defines GemmUpstream, the target that brings in MLIR and LLVM.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "gemm-opt needs MLIR 22, but ${MLIR_DIR} holds "
    "${LLVM_PACKAGE_VERSION}. Set MLIR_DIR to the lib/cmake/mlir of MLIR 22.")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

find_package(Threads REQUIRED)
add_library(GemmUpstream INTERFACE)
target_include_directories(GemmUpstream SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(GemmUpstream INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_features(GemmUpstream INTERFACE cxx_std_17)
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(GemmUpstream INTERFACE -fno-rtti)
endif()

if(TARGET MLIR AND TARGET LLVM AND NOT GEMM_STATIC_LLVM)
  target_link_libraries(GemmUpstream INTERFACE MLIR LLVM)
  return()
endif()

set(GEMM_IS_LLVM_STATIC ON)

# Link the static archives by file name. In a distribution's build, their CMake
# targets depend on libLLVM.so, which a static link must avoid.
file(GLOB archives
  ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
target_link_libraries(GemmUpstream INTERFACE
  -Wl,--start-group ${archives} -Wl,--end-group)
if(LLVM_ENABLE_ZLIB)
  target_link_libraries(GemmUpstream INTERFACE z)
endif()
if(LLVM_ENABLE_ZSTD)
  target_link_libraries(GemmUpstream INTERFACE -l:libzstd.a)
endif()
target_link_options(GemmUpstream INTERFACE -Wl,--gc-sections)

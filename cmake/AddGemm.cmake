# Functions that declare the project's libraries and tools.

set(GEMM_WARNINGS -Wall -Wextra -Wno-unused-parameter)
if(GEMM_WERROR)
  list(APPEND GEMM_WARNINGS -Werror)
endif()

function(gemm_set_options target)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(${target} SYSTEM PUBLIC
    ${PROJECT_BINARY_DIR}/include)
  target_compile_options(${target} PRIVATE ${GEMM_WARNINGS})
  target_link_libraries(${target} PUBLIC GemmUpstream)
endfunction()

if(GEMM_PRECOMPILE_HEADERS)
  file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
  add_library(GemmPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
  gemm_set_options(GemmPrecompiled)
  target_precompile_headers(GemmPrecompiled PRIVATE
    <mlir/Dialect/Arith/IR/Arith.h>
    <mlir/Dialect/Func/IR/FuncOps.h>
    <mlir/Dialect/GPU/IR/GPUDialect.h>
    <mlir/Dialect/LLVMIR/NVVMDialect.h>
    <mlir/Dialect/Linalg/IR/Linalg.h>
    <mlir/Dialect/MemRef/IR/MemRef.h>
    <mlir/Dialect/NVGPU/IR/NVGPUDialect.h>
    <mlir/Dialect/SCF/IR/SCF.h>
    <mlir/Dialect/Vector/IR/VectorOps.h>
    <mlir/Pass/PassManager.h>
    <mlir/Transforms/DialectConversion.h>)
endif()

function(gemm_configure_target name)
  target_link_libraries(${name} PUBLIC ${ARGN})
  gemm_set_options(${name})
  add_dependencies(${name} GemmIncGen)
  if(GEMM_PRECOMPILE_HEADERS)
    target_precompile_headers(${name} REUSE_FROM GemmPrecompiled)
  endif()
endfunction()

# gemm_add_library(<name> <source>... [LINK_LIBS <library>...])
function(gemm_add_library name)
  cmake_parse_arguments(ARG "" "" "LINK_LIBS" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  gemm_configure_target(${name} ${ARG_LINK_LIBS})
endfunction()

# gemm_add_tool(<name> <source>... [LINK_LIBS <library>...])
function(gemm_add_tool name)
  cmake_parse_arguments(ARG "" "" "LINK_LIBS" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  gemm_configure_target(${name} ${ARG_LINK_LIBS})
  # A precompiled header serves only code of its own kind, PIC rather than PIE.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE ${CMAKE_CXX_COMPILE_OPTIONS_PIC})
endfunction()

# Functions that declare the project's libraries and tools.

set(GEMM_WARNINGS -Wall -Wextra -Wno-unused-parameter)
if(GEMM_WERROR)
  list(APPEND GEMM_WARNINGS -Werror)
endif()

function(gemm_set_options target)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:include>)
  target_include_directories(${target} SYSTEM PUBLIC
    $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_compile_options(${target} PRIVATE ${GEMM_WARNINGS})
  # If MLIR was built without assertions, its headers need NDEBUG, or they call
  # functions that its libraries lack.
  if(NOT LLVM_ENABLE_ASSERTIONS)
    target_compile_definitions(${target} PRIVATE NDEBUG)
  endif()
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

# Installs a target, and names it GemmOpt::<name> for users of both find_package
# and add_subdirectory.
function(gemm_export target name)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(GemmOpt::${name} ALIAS ${target})
  else()
    add_library(GemmOpt::${name} ALIAS ${target})
  endif()
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT GemmOptTargets
    RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
endfunction()

gemm_export(GemmUpstream Upstream)

# gemm_add_library(Gemm<name> <source>... [LINK_LIBS <library>...])
function(gemm_add_library target)
  cmake_parse_arguments(ARG "" "" "LINK_LIBS" ${ARGN})
  add_library(${target} STATIC ${ARG_UNPARSED_ARGUMENTS})
  gemm_configure_target(${target} ${ARG_LINK_LIBS})
  string(REGEX REPLACE ^Gemm "" name ${target})
  gemm_export(${target} ${name})
endfunction()

# gemm_add_objects(<target> <source>... [LINK_LIBS <library>...])
function(gemm_add_objects target)
  cmake_parse_arguments(ARG "" "" "LINK_LIBS" ${ARGN})
  add_library(${target} OBJECT ${ARG_UNPARSED_ARGUMENTS})
  gemm_configure_target(${target} ${ARG_LINK_LIBS})
endfunction()

gemm_add_objects(GemmOptTool gemm-opt/gemm-opt.cpp LINK_LIBS GemmConversion)
gemm_add_objects(GemmCompileTool gemm-compile/gemm-compile.cpp
  LINK_LIBS GemmCompiler)
gemm_add_objects(GemmRunTool
  gemm-run/Profiler.cpp
  gemm-run/gemm-run.cpp
  LINK_LIBS GemmTuning)

# The C API as a shared library. If LLVM is linked statically, its symbols are
# hidden, so that they cannot clash with another LLVM in the same process.
file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
add_library(gemm_opt SHARED ${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp)
target_link_libraries(gemm_opt PRIVATE GemmCAPI)
target_link_options(gemm_opt PRIVATE LINKER:--build-id LINKER:-u,gemmCompile
  LINKER:-u,gemmMeasureWorkspace LINKER:-u,gemmTunerCreate LINKER:-z,defs)
target_include_directories(gemm_opt INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
if(GEMM_IS_LLVM_STATIC)
  target_link_options(gemm_opt PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
if(GEMM_SHARED_TOOLS)
  target_link_libraries(gemm_opt PRIVATE GemmOptTool GemmCompileTool GemmRunTool)
endif()
gemm_export(gemm_opt Shared)

foreach(name IN ITEMS Opt Compile Run)
  string(TOLOWER gemm-${name} tool)
  add_executable(${tool} main.c)
  target_compile_definitions(${tool} PRIVATE GEMM_TOOL_MAIN=gemm${name}Main)
  if(GEMM_SHARED_TOOLS)
    target_link_libraries(${tool} PRIVATE gemm_opt)
  else()
    target_link_libraries(${tool} PRIVATE Gemm${name}Tool)
  endif()
  gemm_export(${tool} ${tool})
endforeach()
add_dependencies(gemm-compile gemm_runtime)

add_executable(gemm-worker gemm-worker.c)
target_link_libraries(gemm-worker PRIVATE gemm_opt)

install(TARGETS gemm-opt gemm-compile gemm-run gemm-worker gemm_opt gemm_runtime
  RUNTIME DESTINATION gemm_opt/bin COMPONENT wheel EXCLUDE_FROM_ALL
  LIBRARY DESTINATION gemm_opt/lib COMPONENT wheel EXCLUDE_FROM_ALL
  ARCHIVE DESTINATION gemm_opt/lib COMPONENT wheel EXCLUDE_FROM_ALL)

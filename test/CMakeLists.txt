configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

gemm_add_objects(GemmSimulatePtxTool foreign/simulate-ptx.cpp
  LINK_LIBS GemmCompiler GemmPtxReader GemmSimulator)
add_executable(simulate-ptx)
target_link_libraries(simulate-ptx PRIVATE GemmSimulatePtxTool)

find_program(GEMM_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR})
add_custom_target(check-gemm
  COMMAND ${GEMM_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS gemm-opt gemm-compile gemm-run gemm-fit gemm_cuda_runtime
    $<TARGET_NAME_IF_EXISTS:GemmPlugin>
  USES_TERMINAL)

# A plugin must use the shared MLIR of the tool that loads it, even when our own
# tools link MLIR statically.
if(NOT TARGET MLIR OR NOT TARGET LLVM)
  return()
endif()

add_library(GemmPlugin MODULE Plugin.cpp)
target_compile_definitions(GemmPlugin PRIVATE GEMM_VERSION="${PROJECT_VERSION}")
target_compile_options(GemmPlugin PRIVATE ${GEMM_WARNINGS}
  $<TARGET_PROPERTY:GemmUpstream,INTERFACE_COMPILE_OPTIONS>)
target_include_directories(GemmPlugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(GemmPlugin SYSTEM PRIVATE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
foreach(name IN ITEMS Conversion Lowering Schedules TransformOps Transforms
    Parts Analysis IR Target Support)
  target_link_libraries(GemmPlugin PRIVATE $<TARGET_FILE:Gemm${name}>)
  add_dependencies(GemmPlugin Gemm${name})
endforeach()
target_link_libraries(GemmPlugin PRIVATE gemm_runtime MLIR LLVM)
install(TARGETS GemmPlugin LIBRARY DESTINATION lib)

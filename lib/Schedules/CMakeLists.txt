# Embed the default schedules as string literals.
foreach(name IN ITEMS ampere.mlir hopper.mlir)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name})
  file(READ ${name} text)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"mlir(@text@)mlir\"" @ONLY)
endforeach()

gemm_add_library(GemmSchedules
  CostModel.cpp
  DefaultSchedule.cpp
  KernelShape.cpp
  Parameters.cpp
  Schedules.cpp
  Task.cpp
  Variants.cpp
  LINK_LIBS GemmSupport GemmTransformOps)
target_include_directories(GemmSchedules PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

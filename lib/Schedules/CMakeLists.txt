# Embed the default schedule as a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hopper.mlir)
file(READ hopper.mlir text)
file(CONFIGURE OUTPUT hopper.mlir.inc CONTENT "R\"mlir(@text@)mlir\"" @ONLY)

gemm_add_library(GemmSchedules
  CostModel.cpp
  DefaultSchedule.cpp
  Parameters.cpp
  Schedules.cpp
  Task.cpp
  LINK_LIBS GemmSupport GemmTransformOps)
target_include_directories(GemmSchedules PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

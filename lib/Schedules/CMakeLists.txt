# Embed the default schedules as string literals.
foreach(path IN ITEMS Ampere/ampere.mlir Blackwell/blackwell.mlir
    BlackwellRtx/blackwell_rtx.mlir Chains/chain.mlir Hopper/hopper.mlir)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  cmake_path(GET path FILENAME name)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"mlir(@text@)mlir\"" @ONLY)
endforeach()

# Embed the cost model's tables as one JSON object.
set(tables "{}")
foreach(card IN ITEMS 5090 A10 A100 B200 B300 H100 H200 L40)
  set(path CostModel/Tables/${card}.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(JSON tables SET "${tables}" ${card} "${text}")
endforeach()
file(CONFIGURE OUTPUT Tables.inc CONTENT "R\"json(@tables@)json\"" @ONLY)

gemm_add_library(GemmSchedules
  Ampere/Ampere.cpp
  AnyLayout.cpp
  ApplySchedule.cpp
  Blackwell/Blackwell.cpp
  BlackwellRtx/BlackwellRtx.cpp
  Chains/ChainPlan.cpp
  Chains/ChainSchedule.cpp
  ChooseVariants.cpp
  CostModel/CostModel.cpp
  CostModel/CostParameters.cpp
  CostModel/KernelShape.cpp
  DefaultSchedule.cpp
  Hopper/Hopper.cpp
  Schedules.cpp
  SharedLaunches.cpp
  Task.cpp
  Variants.cpp
  LINK_LIBS GemmTransformOps)
target_include_directories(GemmSchedules PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

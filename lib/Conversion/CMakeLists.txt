gemm_add_library(GemmConversion
  ApplySchedule.cpp
  AssignPhases.cpp
  ConvertToNVVM.cpp
  DeviceToNVVM.cpp
  EntryPoint.cpp
  HostToLLVM.cpp
  KernelPass.cpp
  LowerCopies.cpp
  LowerEpilogues.cpp
  LowerMma.cpp
  LowerRings.cpp
  LowerRoles.cpp
  OutlineKernels.cpp
  Pipelines.cpp
  PrepareHost.cpp
  PrepareKernels.cpp
  LINK_LIBS GemmSchedules)

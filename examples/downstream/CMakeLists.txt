# A small compiler that is built on gemm-opt, outside its tree.
cmake_minimum_required(VERSION 3.21)
project(Toy LANGUAGES C CXX)

set(TOY_GEMM_GIT "" CACHE STRING "Build gemm-opt from this URL, not find it")
if(TOY_GEMM_GIT)
  include(FetchContent)
  FetchContent_Declare(GemmOpt GIT_REPOSITORY ${TOY_GEMM_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(GemmOpt)
else()
  find_package(GemmOpt REQUIRED)
endif()

add_executable(toy-opt toy-opt.cpp)
target_link_libraries(toy-opt PRIVATE GemmOpt::Conversion)

add_executable(call-from-c call-from-c.c)
target_link_libraries(call-from-c PRIVATE GemmOpt::Shared)

add_executable(parse-from-c parse-from-c.c)
target_link_libraries(parse-from-c PRIVATE GemmOpt::CAPI MLIRCAPIIR)

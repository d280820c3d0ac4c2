# A miniature engine with llama.cpp's shape: thin programs over a library of kernels.
cmake_minimum_required(VERSION 3.20)
project(engine C)

option(BUILD_SHARED_LIBS "Build the kernels as a shared library" ON)
option(ENGINE_TURBO "Double the speed" OFF)
find_package(Threads REQUIRED)
set(CMAKE_INSTALL_RPATH /opt/engine/lib)

add_library(kernels kernels.c speed.c)
set_target_properties(kernels PROPERTIES VERSION 1.0.0 SOVERSION 1)
target_include_directories(kernels PRIVATE override include)
if(ENGINE_TURBO)
  target_compile_definitions(kernels PRIVATE TURBO)
endif()

# Like many generators, this one does not tell Ninja what it reads.
add_custom_command(OUTPUT bonus.h COMMAND cp ${CMAKE_SOURCE_DIR}/bonus.txt bonus.h)
target_sources(kernels PRIVATE bonus.h)
target_include_directories(kernels PRIVATE ${CMAKE_BINARY_DIR})

if(ENGINE_FETCH)
  include(FetchContent)
  FetchContent_Declare(turbo URL ${CMAKE_SOURCE_DIR}/not-to-be-had.tar.gz)
  FetchContent_MakeAvailable(turbo)
endif()

add_library(backend MODULE backend.c)

add_executable(engine engine.c)
target_link_libraries(engine kernels Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(engine backend)

# Stand-ins for llama.cpp's programs, for faults and for effects of a known size.
foreach(tool bench quantize)
  add_executable(llama-${tool} ${tool}.c)
  target_link_libraries(llama-${tool} kernels)
endforeach()

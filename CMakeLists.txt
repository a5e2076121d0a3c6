# For FetchContent and add_subdirectory only. The project itself builds with Meson.
cmake_minimum_required(VERSION 3.16)
project(fuseflow LANGUAGES CXX)

if(NOT TARGET Eigen3::Eigen)
  find_package(Eigen3 REQUIRED NO_MODULE)
endif()
find_package(Threads REQUIRED)

add_library(fuseflow INTERFACE)
add_library(fuseflow::fuseflow ALIAS fuseflow)
target_include_directories(fuseflow SYSTEM INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_compile_features(fuseflow INTERFACE cxx_std_20)
target_link_libraries(fuseflow INTERFACE Eigen3::Eigen Threads::Threads)

# It is compiled only if some target links it.
add_library(fuseflow_prebuilt STATIC EXCLUDE_FROM_ALL src/fuseflow.cpp)
add_library(fuseflow::prebuilt ALIAS fuseflow_prebuilt)
set_target_properties(fuseflow_prebuilt PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(fuseflow_prebuilt PUBLIC FUSEFLOW_SEPARATE_COMPILATION)
target_link_libraries(fuseflow_prebuilt PUBLIC fuseflow)

include(packaging/fuseflowCompileModel.cmake)

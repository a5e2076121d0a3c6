# fuseflow_compile_model(TARGET HEADER MODEL [FLAG...])
#
# Has fuseflow-run compile MODEL, with these flags, whenever it changes. The sources of TARGET then
# `#include "HEADER"`. The variable FUSEFLOW_RUN is the program, which by default is looked for on the PATH.
cmake_policy(PUSH)
if(POLICY CMP0116)
  cmake_policy(SET CMP0116 NEW)
endif()
function(fuseflow_compile_model target header model)
  if(CMAKE_VERSION VERSION_LESS 3.20)
    message(FATAL_ERROR "fuseflow_compile_model needs CMake 3.20")
  endif()
  find_program(FUSEFLOW_RUN fuseflow-run REQUIRED)
  get_filename_component(model "${model}" ABSOLUTE)
  set(top "${CMAKE_CURRENT_BINARY_DIR}/${target}_models")
  get_filename_component(folder "${top}/${header}" DIRECTORY)
  add_custom_command(OUTPUT "${top}/${header}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${FUSEFLOW_RUN}" "${model}" --compile "${top}/${header}" --depfile "${top}/${header}.d" ${ARGN}
    DEPENDS "${FUSEFLOW_RUN}"
    DEPFILE "${top}/${header}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    VERBATIM)
  target_sources(${target} PRIVATE "${top}/${header}")
  target_include_directories(${target} PRIVATE "${top}")
endfunction()
cmake_policy(POP)

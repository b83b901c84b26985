# What find_package(gpufleet) loads. It is installed in share/cmake/gpufleet, beside the command's folder bin.
#
#   gpufleet_cuda_architectures([FLAG...])   sets CMAKE_CUDA_ARCHITECTURES, with the flags of `gpufleet targets`
#   gpufleet_check(TARGET [FLAG...])         checks the target in each build, with the flags of `gpufleet check`

if(CMAKE_VERSION VERSION_LESS 3.18)
  set(gpufleet_FOUND FALSE)
  set(gpufleet_NOT_FOUND_MESSAGE "gpufleet needs CMake 3.18 or later, which has CMAKE_CUDA_ARCHITECTURES.")
  return()
endif()

# The command that came with this file wins over one on PATH.
string(REGEX REPLACE "/share/cmake/gpufleet$" "/bin" _gpufleet_bin "${CMAKE_CURRENT_LIST_DIR}")
find_program(_gpufleet_found gpufleet HINTS "${_gpufleet_bin}" NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH)
unset(_gpufleet_bin)
# pip's build environments are temporary, so the next run must look again.
set(_gpufleet_program "${_gpufleet_found}" CACHE INTERNAL "")
unset(_gpufleet_found CACHE)
if(NOT _gpufleet_program)
  set(gpufleet_FOUND FALSE)
  set(gpufleet_NOT_FOUND_MESSAGE "The gpufleet command is neither beside ${CMAKE_CURRENT_LIST_FILE} nor on PATH.")
  return()
endif()

function(_gpufleet_compiler_flags result)
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    message(FATAL_ERROR "gpufleet plans for the CUDA compiler in use. "
      "Call gpufleet_cuda_architectures() after project(NAME CUDA) or enable_language(CUDA).")
  endif()
  if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
    set(toolkit "${CMAKE_CUDA_COMPILER_VERSION}")
    set(flags "")
  else()
    # Clang has a version of its own, and uses the toolkit's ptxas.
    set(toolkit "${CMAKE_CUDA_COMPILER_TOOLKIT_VERSION}")
    string(REGEX MATCH "^[0-9]+" llvm "${CMAKE_CUDA_COMPILER_VERSION}")
    set(flags "--llvm=${llvm}")
  endif()
  if(NOT toolkit MATCHES "^[0-9]+\\.[0-9]+")
    message(FATAL_ERROR "This CMake does not know the CUDA toolkit of ${CMAKE_CUDA_COMPILER}. Use a newer CMake.")
  endif()
  set(${result} "--toolkit=${CMAKE_MATCH_0}" ${flags} PARENT_SCOPE)
endfunction()

function(gpufleet_cuda_architectures)
  # Unlike ARGN, this keeps a flag with a semicolon in one piece.
  cmake_parse_arguments(PARSE_ARGV 0 given "" "" "")
  _gpufleet_compiler_flags(compiler_flags)
  execute_process(
    COMMAND "${_gpufleet_program}" targets --format=cmake ${compiler_flags} ${given_UNPARSED_ARGUMENTS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    RESULT_VARIABLE status
    OUTPUT_VARIABLE architectures OUTPUT_STRIP_TRAILING_WHITESPACE
    ERROR_VARIABLE messages ERROR_STRIP_TRAILING_WHITESPACE
    ENCODING UTF-8)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "gpufleet gave no architectures for ${CMAKE_CUDA_COMPILER} (status ${status}).\n${messages}")
  endif()
  if(NOT messages STREQUAL "")
    message(WARNING "${messages}")
  endif()
  message(STATUS "CUDA architectures for the fleet: ${architectures}")
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" PARENT_SCOPE)
endfunction()

# A target of its own, and no POST_BUILD step: the fleet can change while the file stays the same.
function(gpufleet_check target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "")
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "There is no target ${target}. Call gpufleet_check() after add_library() or add_executable().")
  endif()
  add_custom_target("gpufleet_check_${target}" ALL
    COMMAND "${_gpufleet_program}" check "$<TARGET_FILE:${target}>" ${given_UNPARSED_ARGUMENTS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Checking ${target} against the fleet"
    VERBATIM)
  add_dependencies("gpufleet_check_${target}" "${target}")
endfunction()

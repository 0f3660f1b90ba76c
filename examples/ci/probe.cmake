# CTest tests that judge a target with probe. It needs CMake 3.18.
#
#   include(probe.cmake)
#   enable_testing()
#   add_probe_test(EXPERIMENT aquaplanet BUILD cmake TARGET model)
#
# The test sets CANDIDATE_EXE to the target's file, and the experiment's build has to use it:
#
#   [builds.cmake]
#   vars.exe = "${CANDIDATE_EXE}"

find_program(PROBE_EXECUTABLE probe REQUIRED)
set(PROBE_PLATFORM "$ENV{PROBE_PLATFORM}" CACHE STRING "The platform that probe's tests use")

function(add_probe_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "EXPERIMENT;BUILD;TARGET" "")
  if(NOT arg_EXPERIMENT OR NOT arg_BUILD OR NOT arg_TARGET OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "write add_probe_test(EXPERIMENT name BUILD name TARGET name)")
  endif()
  set(name "probe.${arg_EXPERIMENT}.${arg_BUILD}")
  # Status 2, "could not judge", fails the test too. As a skip it would leave CTest green.
  add_test(
    NAME "${name}"
    COMMAND "${CMAKE_COMMAND}" -E env
      "CANDIDATE_EXE=$<TARGET_FILE:${arg_TARGET}>" "PROBE_PLATFORM=${PROBE_PLATFORM}"
      "${PROBE_EXECUTABLE}" suite "${arg_EXPERIMENT}" --build "${arg_BUILD}" --no-history
      --reports "${CMAKE_CURRENT_BINARY_DIR}/reports/${name}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties("${name}" PROPERTIES LABELS probe)
endfunction()

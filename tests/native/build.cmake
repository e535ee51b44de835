set(NATIVE_TESTS "${CMAKE_CURRENT_LIST_DIR}")

add_library(native_rig STATIC "${NATIVE_TESTS}/rig.c")
target_link_libraries(native_rig PUBLIC tf_native)

# add_rig_program(NAME SOURCE...): a program that uses the runner's parts directly.
function(add_rig_program name)
    add_native_program(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE native_rig PkgConfig::CMOCKA)
    target_compile_definitions(${name} PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endfunction()

add_rig_program(e4m3_checks "${NATIVE_TESTS}/e4m3_checks.c")
add_rig_program(descriptor_checks "${NATIVE_TESTS}/descriptor_checks.c")
add_rig_program(run_on_files "${NATIVE_TESTS}/run_on_files.c")
add_rig_program(descriptor_reuse tests/bench/descriptor_reuse.c)

add_library(nvidia_disguise MODULE "${NATIVE_TESTS}/nvidia_disguise.c")
# It is preloaded into programs that were built without sanitizers too.
set_target_properties(nvidia_disguise PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra" LINK_OPTIONS "")

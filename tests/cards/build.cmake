set(DRIVER_FOLDER "${CMAKE_CURRENT_LIST_DIR}")
find_library(OPENCL_LIBRARY OpenCL REQUIRED)

add_library(ze_test_driver MODULE "${DRIVER_FOLDER}/cards.c" "${DRIVER_FOLDER}/commands.c"
            "${DRIVER_FOLDER}/modules.c" "${DRIVER_FOLDER}/sysman.c" "${DRIVER_FOLDER}/unused.c")
target_link_libraries(ze_test_driver PRIVATE "${OPENCL_LIBRARY}")
# Its own calls must not land in the loader's functions of the same names, and PoCL's threads
# outlive the loader's hold on it.
target_link_options(ze_test_driver PRIVATE -Wl,-Bsymbolic -Wl,-z,nodelete)
set_target_properties(ze_test_driver PROPERTIES C_VISIBILITY_PRESET hidden)

add_library(nvidia-ml SHARED "${DRIVER_FOLDER}/nvml.c")
set_target_properties(nvidia-ml PROPERTIES SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/test-nvml")

add_executable(list_cards "${DRIVER_FOLDER}/list_cards.c")
target_link_libraries(list_cards PRIVATE tf_worker)

file(GLOB level_zero_sources worker/runners/native/level_zero/*.c)
add_executable(level_zero_checks ${level_zero_sources} worker/runners/native/fault.c "${DRIVER_FOLDER}/level_zero_checks.c")
target_link_libraries(level_zero_checks PRIVATE tf_worker PkgConfig::CMOCKA)

file(GLOB fuzz_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.c")
add_executable(fuzz ${fuzz_sources} cli/export/exported_times.c)
target_link_libraries(fuzz PRIVATE tf_native tf_proto tf_engine tf_search)
target_compile_definitions(fuzz PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")

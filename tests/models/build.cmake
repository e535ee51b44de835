add_executable(render_file "${CMAKE_CURRENT_LIST_DIR}/render_file.c")
target_link_libraries(render_file PRIVATE tf_engine)

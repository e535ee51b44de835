add_executable(search_step tests/bench/search_step.c)
target_link_libraries(search_step PRIVATE tf_search)

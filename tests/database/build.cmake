add_executable(publish_campaign "${CMAKE_CURRENT_LIST_DIR}/publish_campaign.c")
target_link_libraries(publish_campaign PRIVATE tf_service)

add_executable(query_checks "${CMAKE_CURRENT_LIST_DIR}/query_checks.c")
target_link_libraries(query_checks PRIVATE tf_db PkgConfig::CMOCKA)

add_library(kill_at_change MODULE "${CMAKE_CURRENT_LIST_DIR}/kill_at_change.c")
target_compile_options(kill_at_change PRIVATE -fno-sanitize=all)
target_link_options(kill_at_change PRIVATE -fno-sanitize=all)

file(GLOB fleet_sources CONFIGURE_DEPENDS tests/bench/fleet/*.c)
add_executable(simulated_fleet ${fleet_sources})
target_link_libraries(simulated_fleet PRIVATE tf_worker tf_search)

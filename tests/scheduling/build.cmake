add_library(tf_sim STATIC tests/scheduling/world.c tests/scheduling/host.c tests/scheduling/archive.c tests/scheduling/bowl.c
            tests/scheduling/channel.c)
target_link_libraries(tf_sim PUBLIC tf_core)
add_executable(sim_storms tests/scheduling/storms.c)
target_link_libraries(sim_storms PRIVATE tf_sim)
add_executable(sim_scenarios tests/scheduling/scenarios.c)
target_link_libraries(sim_scenarios PRIVATE tf_sim PkgConfig::CMOCKA)

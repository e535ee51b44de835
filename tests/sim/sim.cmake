add_library(tf_sim STATIC tests/sim/world.c tests/sim/host.c tests/sim/archive.c tests/sim/bowl.c
            tests/sim/channel.c)
target_link_libraries(tf_sim PUBLIC tf_core)
add_executable(sim_storms tests/sim/storms.c)
target_link_libraries(sim_storms PRIVATE tf_sim)
add_executable(sim_scenarios tests/sim/scenarios.c)
target_link_libraries(sim_scenarios PRIVATE tf_sim PkgConfig::CMOCKA)

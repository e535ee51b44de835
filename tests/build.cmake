pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each tests/*/test_NAME.c is a cmocka program, which test_units.py runs.
file(GLOB unit_tests CONFIGURE_DEPENDS tests/*/test_*.c)
foreach(source IN LISTS unit_tests)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE tf_cli PkgConfig::CMOCKA)
    target_compile_definitions(${name} PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endforeach()

# Test drivers, simulations and fuzzers bring their own rules.
file(GLOB test_parts CONFIGURE_DEPENDS tests/*/*.cmake)
foreach(part IN LISTS test_parts)
    include("${part}")
endforeach()

# What `make install`, the .deb and the bundle hold.
add_executable(tunefleet-manual deploy/manual.c)
target_link_libraries(tunefleet-manual PRIVATE tf_cli)
add_custom_command(
    OUTPUT "${GENERATED}/tunefleet.1" "${GENERATED}/tunefleet.bash"
    COMMAND tunefleet-manual man > "${GENERATED}/tunefleet.1"
    COMMAND tunefleet-manual bash > "${GENERATED}/tunefleet.bash"
    DEPENDS tunefleet-manual)
add_custom_target(manual ALL DEPENDS "${GENERATED}/tunefleet.1")

install(TARGETS tunefleet DESTINATION bin)
install(PROGRAMS "${CMAKE_BINARY_DIR}/tunefleet-native" DESTINATION libexec/tunefleet)
install(PROGRAMS deploy/entrypoint DESTINATION bin RENAME tunefleet-entrypoint)
install(DIRECTORY ${DATA_FOLDERS} examples deploy/slurm deploy/kubernetes
        DESTINATION share/tunefleet USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE REGEX "/worker/runners/native$" EXCLUDE)
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system)
install(DIRECTORY docs DESTINATION share/doc/tunefleet)
install(FILES README.md LICENSE DESTINATION share/doc/tunefleet)
install(FILES "${GENERATED}/tunefleet.1" DESTINATION share/man/man1)
install(FILES "${GENERATED}/tunefleet.bash" DESTINATION share/bash-completion/completions
        RENAME tunefleet)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The tunefleet project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "tunes GPU kernels and writes the config files that vLLM loads")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The native runner opens it at run time, which shlibdeps cannot see.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libdnnl3 | libdnnl3.6 | libdnnl2 | libdnnl-dev")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "postgresql, libze1, pocl-opencl-icd | opencl-icd")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "intel-ocloc, python3")
include(CPack)

find_path(XE_HEADERS xe_drm.h REQUIRED NO_DEFAULT_PATH
          PATHS "$ENV{TUNEFLEET_DEPS}" "$ENV{HOME}/.cache/tunefleet-deps"
          PATH_SUFFIXES xe-headers/x86_64-conda-linux-gnu/sysroot/usr/include/drm)
file(GLOB xe_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/xe/*.c")
add_library(xe_stand_in MODULE ${xe_sources})
target_include_directories(xe_stand_in SYSTEM PRIVATE "${XE_HEADERS}")
# It is preloaded into programs that were built without sanitizers too.
set_target_properties(xe_stand_in PROPERTIES COMPILE_OPTIONS "-O2;-Wall" LINK_OPTIONS "")

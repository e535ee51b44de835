cmake_minimum_required(VERSION 3.22)
project(tunefleet VERSION 0.2.0 LANGUAGES C)

option(TUNEFLEET_WERROR "Treat warnings as errors" OFF)
option(TUNEFLEET_SANITIZE "Build with ASan and UBSan" OFF)
option(TUNEFLEET_TESTS "Build the tests and benchmarks" OFF)
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

set(CMAKE_C_STANDARD 11)
# Without NDEBUG: assertions guard contracts in every build.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}")
# Debian 12 has the oldest GLib that we build with, so what later ones deprecate is no warning.
add_compile_definitions(GLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-format-truncation)
if(TUNEFLEET_WERROR)
    add_compile_options(-Werror)
endif()
if(TUNEFLEET_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer -O1)
    add_link_options(-fsanitize=address,undefined)
endif()

set(GENERATED "${CMAKE_BINARY_DIR}/generated")
include_directories("${PROJECT_SOURCE_DIR}")
include_directories(SYSTEM "${GENERATED}")
file(CONFIGURE OUTPUT "${GENERATED}/common/base/version.h"
     CONTENT "#define TUNEFLEET_VERSION \"@PROJECT_VERSION@\"\n")

include(cmake/embed.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(BASE REQUIRED IMPORTED_TARGET glib-2.0 jansson libsodium zlib libpcre2-8)
pkg_check_modules(WIRE REQUIRED IMPORTED_TARGET libzmq libprotobuf-c)
pkg_check_modules(PQ REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET libmicrohttpd libzip)

# add_part(NAME FOLDERS folder... USES library...): a library of the C files below the folders.
# USES is the only way in which parts may depend on each other.
function(add_part name)
    cmake_parse_arguments(PART "" "" "FOLDERS;USES" ${ARGN})
    list(TRANSFORM PART_FOLDERS APPEND "/*.c")
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PART_FOLDERS})
    list(FILTER sources EXCLUDE REGEX "/worker/runners/|/cli/main\\.c$")
    add_library(${name} STATIC ${sources})
    target_link_libraries(${name} PUBLIC ${PART_USES})
endfunction()

add_part(tf_common FOLDERS common USES PkgConfig::BASE m ${CMAKE_DL_LIBS})
add_part(tf_engine FOLDERS engine USES tf_common)
add_part(tf_proto FOLDERS proto USES tf_common PkgConfig::WIRE)
add_part(tf_db FOLDERS db USES tf_common PkgConfig::PQ)
add_part(tf_search FOLDERS coordinator/search coordinator/replay USES tf_common)
add_part(tf_core FOLDERS coordinator/core USES tf_search tf_proto tf_engine)
add_part(tf_service FOLDERS coordinator/release coordinator/service USES tf_db tf_engine)
add_part(tf_server FOLDERS coordinator/server USES tf_core tf_service)
add_part(tf_dashboard FOLDERS coordinator/dashboard USES tf_service PkgConfig::HTTP Threads::Threads)
add_part(tf_worker FOLDERS worker USES tf_proto tf_engine Threads::Threads)
add_part(tf_cli FOLDERS cli USES tf_server tf_dashboard tf_worker)

find_program(PROTOC protoc REQUIRED)
add_custom_command(
    OUTPUT "${GENERATED}/proto/tunefleet.pb-c.c" "${GENERATED}/proto/tunefleet.pb-c.h"
    COMMAND "${PROTOC}" "--c_out=${GENERATED}" proto/tunefleet.proto
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    DEPENDS proto/tunefleet.proto)
target_sources(tf_proto PRIVATE "${GENERATED}/proto/tunefleet.pb-c.c")

file(GLOB migrations CONFIGURE_DEPENDS db/migrations/*.sql)
embed_files(tf_db db_migrations ${migrations})
file(GLOB priors CONFIGURE_DEPENDS configs/priors/*.json)
embed_files(tf_search built_in_priors ${priors})
file(GLOB released CONFIGURE_DEPENDS common/kernel/released/*.json)
embed_files(tf_common released_kernels ${released})
embed_files(tf_common trial_policies "${PROJECT_SOURCE_DIR}/worker/runners/policy.json")
file(GLOB bench_scripts CONFIGURE_DEPENDS engine/vllm/bench/*.py)
embed_files(tf_engine vllm_bench_scripts ${bench_scripts})

file(GLOB command_files CONFIGURE_DEPENDS cli/commands/*.c)
list(TRANSFORM command_files REPLACE "^.*/(.*)\\.c$" "COMMAND(\\1)")
list(JOIN command_files "\n" command_list)
file(CONFIGURE OUTPUT "${GENERATED}/cli/commands.inc" CONTENT "@command_list@\n")

add_executable(tunefleet cli/main.c)
target_link_libraries(tunefleet PRIVATE tf_cli)

# The build tree finds its data as an installation does (common/base/paths.c).
file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/share")
set(DATA_FOLDERS kernels configs/models worker/runners engine/vllm/inspector engine/vllm/plugin)
foreach(folder ${DATA_FOLDERS})
    get_filename_component(name ${folder} NAME)
    file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${CMAKE_BINARY_DIR}/share/${name}" SYMBOLIC)
endforeach()

foreach(part worker/runners/native coordinator/dashboard deploy)
    include(${part}/build.cmake)
endforeach()
if(TUNEFLEET_TESTS)
    include(tests/build.cmake)
endif()

set(TUNEFLEET_ONEDNN "" CACHE PATH "Prefix of the oneDNN to open where the variable is not set")
find_package(OpenMP REQUIRED COMPONENTS C)
find_library(OPENCL_LIBRARY OpenCL REQUIRED)

set(NATIVE_DIR "${CMAKE_CURRENT_LIST_DIR}")
file(GLOB_RECURSE native_sources CONFIGURE_DEPENDS "${NATIVE_DIR}/*.c")
list(FILTER native_sources EXCLUDE REGEX "/native/(main|sanitizer)\\.c$")
add_library(tf_native STATIC ${native_sources} worker/device/ze_loader.c)
target_link_libraries(tf_native PUBLIC tf_common "${OPENCL_LIBRARY}" OpenMP::OpenMP_C
                                       Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties("${NATIVE_DIR}/onednn.c" PROPERTIES
                            COMPILE_DEFINITIONS ONEDNN_PREFIX="${TUNEFLEET_ONEDNN}")
file(GLOB native_files CONFIGURE_DEPENDS "${NATIVE_DIR}/include/*.cl"
     "${NATIVE_DIR}/operations/*.json")
embed_files(tf_native native_resources ${native_files})

# add_native_program(NAME SOURCE...)
function(add_native_program name)
    add_executable(${name} ${ARGN} "${NATIVE_DIR}/sanitizer.c")
    target_link_libraries(${name} PRIVATE tf_native)
endfunction()

add_native_program(tunefleet-native "${NATIVE_DIR}/main.c")

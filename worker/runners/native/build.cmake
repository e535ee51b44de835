set(TUNEFLEET_ONEDNN "" CACHE PATH "Prefix of a oneDNN to use instead of the system's")
find_package(OpenMP REQUIRED COMPONENTS C)
find_library(OPENCL_LIBRARY OpenCL REQUIRED)

set(NATIVE_DIR "${CMAKE_CURRENT_LIST_DIR}")
file(GLOB_RECURSE native_sources CONFIGURE_DEPENDS "${NATIVE_DIR}/*.c")
list(FILTER native_sources EXCLUDE REGEX "/native/(main|onednn|baseline|sanitizer)\\.c$")
add_library(tf_native STATIC ${native_sources} worker/device/ze_loader.c)
target_link_libraries(tf_native PUBLIC tf_common "${OPENCL_LIBRARY}" OpenMP::OpenMP_C
                                       Threads::Threads)
file(GLOB native_files CONFIGURE_DEPENDS "${NATIVE_DIR}/include/*.cl"
     "${NATIVE_DIR}/operations/*.json")
embed_files(tf_native native_resources ${native_files})

# add_native_program(NAME ONEDNN_PREFIX SOURCE...): only two files depend on oneDNN's version.
function(add_native_program name prefix)
    add_executable(${name} ${ARGN} "${NATIVE_DIR}/onednn.c" "${NATIVE_DIR}/baseline.c"
                   "${NATIVE_DIR}/sanitizer.c")
    target_link_libraries(${name} PRIVATE tf_native)
    if(prefix)
        target_include_directories(${name} SYSTEM PRIVATE "${prefix}/include")
        # As a linker flag, because CMake warns of a prefix that has its own OpenMP library.
        target_link_libraries(${name} PRIVATE "-Wl,${prefix}/lib/libdnnl.so,-rpath,${prefix}/lib")
    else()
        target_link_libraries(${name} PRIVATE dnnl)
    endif()
endfunction()

add_native_program(tunefleet-native "${TUNEFLEET_ONEDNN}" "${NATIVE_DIR}/main.c")

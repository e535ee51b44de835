# embed_files(TARGET SYMBOL FILE...) adds `const struct resource SYMBOL[]` to the target.
if(NOT CMAKE_SCRIPT_MODE_FILE)
    function(embed_files target symbol)
        set(output "${CMAKE_BINARY_DIR}/generated/${symbol}.c")
        add_custom_command(
            OUTPUT "${output}"
            COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${output}" "-DSYMBOL=${symbol}" "-DFILES=${ARGN}"
                    -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
            DEPENDS ${ARGN} "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
            COMMENT "Embedding ${symbol}"
            VERBATIM)
        target_sources(${target} PRIVATE "${output}")
    endfunction()
    return()
endif()

set(rows "")
foreach(path IN LISTS FILES)
    get_filename_component(name "${path}" NAME)
    file(READ "${path}" hex HEX)
    file(SIZE "${path}" size)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
    list(APPEND rows "    {\"${name}\", \"${bytes}\", ${size}},\n")
endforeach()
list(SORT rows)
list(JOIN rows "" body)
file(WRITE "${OUTPUT}"
     "#include \"common/base/resource.h\"\nconst struct resource ${SYMBOL}[] = {\n${body}    {0},\n};\n")

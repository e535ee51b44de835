/* Defaults for sanitized builds: drivers and their compilers keep memory until the process ends,
 * and GPU drivers map the range that ASan would protect. */
#ifdef __SANITIZE_ADDRESS__

const char *__lsan_default_suppressions(void) {
    return "leak:libpocl\nleak:libLLVM\nleak:libclang-cpp\nleak:libOpenCL\nleak:libnvidia\n";
}

const char *__lsan_default_options(void) {
    return "print_suppressions=0";
}

/* ASan can misjudge the size of a driver's thread-local data, and then scans gigabytes at exit. */
const char *__asan_default_options(void) {
    return "protect_shadow_gap=0:allocator_may_return_null=1:intercept_tls_get_addr=0";
}

#endif

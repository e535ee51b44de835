#include "worker/runners/native/onednn.h"

#include "common/base/memory.h"

#include <assert.h>
#include <dlfcn.h>
#include <stdlib.h>

struct onednn dnnl;

static void *open_under(const char *prefix, const char *name) {
    char *path = xasprintf("%s/lib/%s", prefix, name);
    void *library = dlopen(path, RTLD_LAZY);
    free(path);
    return library;
}

static void *open_library(const char *prefix) {
    if (!*prefix) {
        /* Debian 13 has its own name for it. */
        static const char *const names[] = {"libdnnl.so.3", "libdnnl.so.3.6", "libdnnl.so.2"};
        void *library = NULL;
        for (size_t i = 0; !library && i < ARRAY_LENGTH(names); i++)
            library = dlopen(names[i], RTLD_LAZY);
        return library;
    }
    /* PyPI's build has no search path, so it finds these only if they are open already. */
    static const char *const needs[] = {"libintlc.so.5", "libimf.so", "libsvml.so", "libtbb.so.12",
                                        "libsycl.so.9"};
    for (size_t i = 0; i < ARRAY_LENGTH(needs); i++)
        open_under(prefix, needs[i]);
    return open_under(prefix, "libdnnl.so.3");
}

bool onednn_open(struct fault *fault) {
    const char *prefix = getenv("TUNEFLEET_ONEDNN");
    prefix = prefix ? prefix : ONEDNN_PREFIX;
    void *library = open_library(prefix);
    if (!library)
        return fault_set(fault, TRIAL_UNSUPPORTED, "cannot open oneDNN (%s): %s",
                         *prefix ? "TUNEFLEET_ONEDNN must hold lib/libdnnl.so.3"
                                 : "install libdnnl-dev",
                         dlerror());
#define ONEDNN_FIND(result, name, ...) *(void **)&dnnl.name = dlsym(library, "dnnl_" #name);
    ONEDNN_FUNCTIONS(ONEDNN_FIND)
    return (dnnl.version && dnnl.sgemm) ||
           fault_set(fault, TRIAL_UNSUPPORTED, "this oneDNN was built without its CPU code");
}

char *onednn_version(void) {
    const int *version = dnnl.version();
    return xasprintf("%d.%d.%d", version[0], version[1], version[2]);
}

bool onednn_has_baseline(bool on_card, struct fault *fault) {
    const int *version = dnnl.version();
    if (version[0] != 3 || version[1] < 6 ||
        (on_card && !(dnnl.query_profiling_data && dnnl.engine_get_count(DNNL_GPU) == 1)))
        return fault_set(fault, TRIAL_UNSUPPORTED,
                         "oneDNN %d.%d has no such matmul%s; run `%s`, and set "
                         "TUNEFLEET_ONEDNN to that FOLDER",
                         version[0], version[1], on_card ? " for Intel cards" : "",
                         on_card ? "pip install --ignore-installed --prefix FOLDER onednn"
                                 : "micromamba create -p FOLDER -c conda-forge onednn");
    return true;
}

void onednn_multiply(size_t m, size_t n, size_t k, const float *a, const float *b, float *c,
                     size_t stride) {
    dnnl_status status = dnnl.sgemm('N', 'T', m, n, k, 1, a, k, b, k, 0, c, stride);
    assert(status == DNNL_SUCCESS);
}

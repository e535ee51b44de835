#include "worker/runners/native/onednn.h"

#include "common/base/memory.h"

#include <assert.h>
#include <dnnl.h>

char *onednn_version(void) {
    const dnnl_version_t *version = dnnl_version();
    return xasprintf("%d.%d.%d", version->major, version->minor, version->patch);
}

void onednn_multiply(size_t m, size_t n, size_t k, const float *a, const float *b, float *c,
                     size_t stride) {
    dnnl_status_t status = dnnl_sgemm('N', 'T', m, n, k, 1, a, k, b, k, 0, c, stride);
    assert(status == dnnl_success);
}

#include "worker/runners/native/inspect.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "worker/runners/native/call.h"

#include <string.h>

enum {
    SAMPLE_SIZE = 256,
    SAMPLE_TOP_K = 8,
    SAMPLE_BATCH = 64,
};

static json_t *sample_scope(const struct manifest *manifest, struct error *error) {
    json_t *fields = json_object();
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(manifest->kernel->manifest, "problem"), name, value) {
        if (json_is_null(value))
            json_object_set_new(
                fields, name, json_integer(text_equal(name, "top_k") ? SAMPLE_TOP_K : SAMPLE_SIZE));
    }
    json_t *scope = manifest_scope(manifest, fields, SAMPLE_BATCH, error);
    json_decref(fields);
    return scope;
}

static json_t *given_scope(const struct manifest *manifest, const char *text, struct error *error) {
    json_t *cell = json_parse(text, strlen(text), error);
    json_t *scope = cell ? manifest_scope(manifest, json_object_get(cell, "problem"),
                                          json_get_int(cell, "batch", 0), error)
                         : NULL;
    json_decref(cell);
    return scope;
}

json_t *inspect_scope(const struct manifest *manifest, const char *cell, struct error *error) {
    return cell ? given_scope(manifest, cell, error) : sample_scope(manifest, error);
}

static struct call *default_call(const struct manifest *manifest, const char *backend,
                                 const char *cell, struct error *error) {
    json_t *config = manifest_default(manifest, backend, error);
    json_t *scope = config ? inspect_scope(manifest, cell, error) : NULL;
    struct call *call = scope ? call_new(manifest, scope, config, error) : NULL;
    json_decref(scope);
    json_decref(config);
    return call;
}

/* A manifest need not serve every backend, but it must serve one. */
static const char *served_backend(const struct manifest *manifest) {
    static const char *const backends[] = {"xpu", "cuda", "rocm"};
    for (size_t i = 0; i < ARRAY_LENGTH(backends); i++) {
        struct error ignored;
        json_t *config = manifest_default(manifest, backends[i], &ignored);
        bool served = config != NULL;
        json_decref(config);
        if (served)
            return backends[i];
    }
    return "cpu";
}

bool inspect_check(const char *kernel, const char *cell, struct error *error) {
    struct manifest *manifest = manifest_open(kernel, error);
    struct call *call =
        manifest ? default_call(manifest, served_backend(manifest), cell, error) : NULL;
    bool ok = call != NULL;
    call_free(call);
    native_manifest_free(manifest);
    return ok;
}

static bool write_source(const struct backend_build *build, const char *folder,
                         struct error *error) {
    struct text text = {0};
    for (const char *option = build->defines; *option; option += strspn(option, " ")) {
        int name = (int)strcspn(option, "=");
        int length = (int)strcspn(option, " ");
        text_printf(&text, "#define %.*s %.*s\n", name - 2, option + 2, length - name - 1,
                    option + name + 1);
        option += length;
    }
    text_printf(&text, "%s", build->source);
    char *path = xasprintf("%s/%s.cl", folder, build->entry);
    bool ok = file_write_atomic(path, text.data, text.length, 0644, error);
    free(path);
    text_free(&text);
    return ok;
}

bool inspect_write_sources(const char *kernel, const char *backend, const char *folder,
                           struct error *error) {
    struct manifest *manifest = manifest_open(kernel, error);
    struct call *call = manifest ? default_call(manifest, backend, NULL, error) : NULL;
    bool ok = call && folder_create(folder, 0755, error);
    for (size_t i = 0; ok && i < call->stage_count; i++) {
        struct backend_build build;
        ok = call_build(manifest, call->stages[i].recipe, &build, error) &&
             write_source(&build, folder, error);
    }
    call_free(call);
    native_manifest_free(manifest);
    return ok;
}

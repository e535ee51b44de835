#include "worker/runners/native/session.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/onednn.h"
#include "worker/runners/native/source.h"
#include "worker/runners/native/workspace.h"

#include <string.h>

enum {
    MAX_LOADED_PROGRAMS = 256
};

bool session_open(struct session *session, const json_t *request, struct fault *fault) {
    if (session->opened)
        return fault_set(fault, TRIAL_UNSUPPORTED, "open comes once, as the first request");
    session->opened = json_deep_copy(request);
    const json_t *device = json_object_get(session->opened, "device");
    session->target = (struct backend_target){
        .backend = json_get_string(device, "backend", ""),
        .uuid = json_get_string(device, "uuid", ""),
        .name = json_get_string(device, "name", ""),
        .pci_id = json_get_string(device, "pci_id", ""),
        .cache = json_get_string(session->opened, "cache", NULL),
        .simulated = json_get_bool(device, "simulated"),
        .compile_only = session->compiles,
    };
    if (!session->target.cache)
        return fault_set(fault, TRIAL_UNSUPPORTED, "open needs a \"cache\" folder");
    struct error error;
    if (!folder_create(session->target.cache, 0700, &error))
        return fault_set(fault, TRIAL_UNSUPPORTED, "%s", error.message);
    /* Before any driver, since oneDNN may bring a newer C++ library than the system's. */
    if (!session->compiles && !onednn_open(fault))
        return false;
    const struct backend *backend =
        text_equal(session->target.backend, "xpu") ? &level_zero_backend : &opencl_backend;
    session->device = backend->open(&session->target, fault);
    if (!session->device)
        return false;
    if (session->compiles)
        return true;
    char *version = onednn_version();
    session->toolchain = backend->toolchain(session->device);
    json_object_set_new(session->toolchain, "onednn", json_string(version));
    json_object_set_new(session->toolchain, "native_library", source_built_in_hash());
    json_object_set(session->toolchain, "driver_compiler",
                    json_object_get(session->opened, "driver_compiler"));
    free(version);
    session->queue = session->cells.queue = backend->queue_new(session->device, fault);
    return session->queue != NULL;
}

static void unload_all(struct session *session) {
    for (size_t i = 0; i < session->program_count; i++)
        session->device->backend->unload(session->programs[i].program);
    free(session->programs);
    session->programs = NULL;
    session->program_count = 0;
}

void session_close(struct session *session) {
    if (session->queue) {
        cells_clear(&session->cells);
        workspace_release(session->queue);
        unload_all(session);
        session->device->backend->queue_free(session->queue);
    }
    if (session->device)
        session->device->backend->close(session->device);
    json_decref(session->toolchain);
    json_decref(session->opened);
}

void session_trim(struct session *session) {
    workspace_trim(session->queue);
    if (session->program_count > MAX_LOADED_PROGRAMS)
        unload_all(session);
}

void session_send(struct session *session, json_t *message) {
    char *line = json_compact(message);
    fprintf(session->answers, "%s\n", line);
    fflush(session->answers);
    free(line);
    json_decref(message);
}

json_t *session_failure(const struct fault *fault) {
    json_t *failure = json_pack("{s:s, s:o}", "status", trial_status_name(fault->status), "message",
                                json_text(fault->message));
    if (fault->fatal)
        json_object_set_new(failure, "fatal", json_true());
    if (fault->corrupt)
        json_object_set_new(failure, "corrupt", json_true());
    return failure;
}

void session_key(const struct session *session, const struct manifest *manifest,
                 const json_t *recipe, char key[HASH_TEXT_SIZE]) {
    json_t *identity =
        json_pack("[s, s, s, s, O, O]", manifest->kernel->hash, session->target.backend,
                  session->target.name, session->target.pci_id, session->toolchain, recipe);
    hash_json(identity, key);
    json_decref(identity);
}

struct backend_program *session_build(struct session *session, const struct backend_build *build,
                                      struct fault *fault) {
    const struct backend *backend = session->device->backend;
    char *folder = xasprintf("%s/built-XXXXXX", session->target.cache);
    bool built = (mkdtemp(folder) || fault_set(fault, TRIAL_UNSUPPORTED, "cannot write in %s: %m",
                                               session->target.cache)) &&
                 backend->compile(session->device, build, folder, fault);
    struct backend_program *program =
        built ? backend->load(session->device, build, folder, fault) : NULL;
    folder_remove(folder);
    free(folder);
    return program;
}

static struct backend_program *load(struct session *session, const struct manifest *manifest,
                                    const json_t *recipe, const json_t *binaries,
                                    struct fault *fault) {
    struct loaded_program loaded;
    session_key(session, manifest, recipe, loaded.key);
    for (size_t i = 0; i < session->program_count; i++) {
        if (text_equal(session->programs[i].key, loaded.key))
            return session->programs[i].program;
    }
    const char *folder = json_get_string(binaries, loaded.key, NULL);
    struct backend_build build;
    struct error error;
    if (!folder || !call_build(manifest, recipe, &build, &error)) {
        fault_set(fault, TRIAL_UNSUPPORTED, "the request lacks the binary %s", loaded.key);
        return NULL;
    }
    loaded.program = session->device->backend->load(session->device, &build, folder, fault);
    if (loaded.program)
        *ARRAY_APPEND(session->programs, session->program_count) = loaded;
    return loaded.program;
}

bool session_load(struct session *session, const struct manifest *manifest, struct call *call,
                  const json_t *binaries, struct fault *fault) {
    for (size_t i = 0; i < call->stage_count; i++) {
        struct call_stage *stage = &call->stages[i];
        stage->program = load(session, manifest, stage->recipe, binaries, fault);
        if (!stage->program)
            return false;
        if (stage->program->argument_count != stage->argument_count)
            return fault_set(fault, TRIAL_UNSUPPORTED,
                             "%s takes %zu arguments, but kernel.json gives %zu",
                             json_get_string(stage->recipe, "entry", ""),
                             stage->program->argument_count, stage->argument_count);
    }
    return true;
}

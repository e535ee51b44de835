#include "tests/native/rig.h"

#include "common/base/files.h"
#include "common/base/memory.h"
#include "worker/runners/native/inspection.h"
#include "worker/runners/native/operations/operation.h"

#include <unistd.h>

enum {
    WAIT_SECONDS = 300
};

_Thread_local struct fault rig_fault;

static void require(bool ok, const char *message) {
    if (ok)
        return;
    fprintf(stderr, "%s\n", message);
    _exit(1);
}

void rig_require(bool ok) {
    require(ok, rig_fault.message);
}

void rig_open(struct rig *rig, const char *kernel, char *const arguments[3]) {
    struct error error;
    *rig = (struct rig){.manifest = manifest_open(kernel, &error)};
    require(rig->manifest, error.message);
    json_t *request = json_pack("{s:s, s:{s:s, s:s}}", "cache", arguments[0], "device", "backend",
                                arguments[1], "uuid", arguments[2]);
    rig_require(session_open(&rig->session, request, &rig_fault));
    json_decref(request);
    rig->backend = rig->session.device->backend;
}

void rig_close(struct rig *rig) {
    session_close(&rig->session);
    native_manifest_free(rig->manifest);
}

struct cell *rig_cell(struct rig *rig, const json_t *problem, int64_t batch, uint64_t seed) {
    struct cell *cell =
        cells_get(&rig->session.cells, rig->manifest, problem, batch, seed, &rig_fault);
    rig_require(cell);
    return cell;
}

static struct backend_program *build_and_load(struct rig *rig, const json_t *recipe) {
    struct error error;
    struct backend_build build;
    char key[HASH_TEXT_SIZE];
    require(call_build(rig->manifest, recipe, &build, &error), error.message);
    session_key(&rig->session, rig->manifest, recipe, key);
    char *folder = xasprintf("%s/%s", rig->session.target.cache, key);
    if (!folder_exists(folder)) {
        require(folder_create(folder, 0700, &error), error.message);
        rig_require(rig->backend->compile(rig->session.device, &build, folder, &rig_fault));
    }
    struct backend_program *program =
        rig->backend->load(rig->session.device, &build, folder, &rig_fault);
    rig_require(program);
    free(folder);
    return program;
}

struct call *rig_call(struct rig *rig, const struct cell *cell) {
    struct error error;
    json_t *config = manifest_default(rig->manifest, rig->session.target.backend, &error);
    struct call *call = config ? call_new(rig->manifest, cell->scope, config, &error) : NULL;
    require(call, error.message);
    for (size_t i = 0; i < call->stage_count; i++)
        call->stages[i].program = build_and_load(rig, call->stages[i].recipe);
    json_decref(config);
    return call;
}

void rig_call_free(struct rig *rig, struct call *call) {
    for (size_t i = 0; i < call->stage_count; i++)
        rig->backend->unload(call->stages[i].program);
    call_free(call);
}

void rig_validate(struct cell *cell, struct backend_queue *queue) {
    struct inspection inspection = {.cell = cell, .queue = queue};
    rig_require(queue->device->backend->finish(queue, WAIT_SECONDS, &rig_fault) &&
                cell_download(cell, queue, &rig_fault) &&
                inspection_audit(&inspection, 1, &rig_fault));
    cell->operation->reference(cell);
    cell->has_reference = true;
    struct comparison comparison = {0};
    cell_compare(cell, &comparison);
    inspection_add(&inspection, FILL_NAN, &comparison);
    struct error why;
    json_t *check = inspection_report(&inspection);
    require(trial_check_within(check, 0, &why), why.message);
    json_decref(check);
    inspection_free(&inspection);
}

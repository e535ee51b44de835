/* The native runner's parts in one process, for tests and benchmarks. Any failure ends it. */
#pragma once

#include "worker/runners/native/session.h"

struct rig {
    struct session session;
    struct manifest *manifest;
    const struct backend *backend;
};

extern _Thread_local struct fault rig_fault;

/* For a call that was given `&rig_fault`. */
void rig_require(bool ok);
/* `arguments` are FOLDER, which keeps binaries between runs, then BACKEND and UUID. */
void rig_open(struct rig *rig, const char *kernel, char *const arguments[3]);
void rig_close(struct rig *rig);
/* Valid until the rig is closed, as long as the cells are small. */
struct cell *rig_cell(struct rig *rig, const json_t *problem, int64_t batch, uint64_t seed);
/* The default config on that cell, with programs that no other call shares. */
struct call *rig_call(struct rig *rig, const struct cell *cell);
void rig_call_free(struct rig *rig, struct call *call);
/* Waits for the queue, then judges the cell's outputs as a worker would. */
void rig_validate(struct cell *cell, struct backend_queue *queue);

/* A runner process's device, and the requests of docs/runners.md. */
#pragma once

#include "worker/runners/native/call.h"

#include <stdio.h>

struct loaded_program {
    char key[HASH_TEXT_SIZE];
    struct backend_program *program;
};

/* Starts zeroed apart from `answers` and `compiles`. */
struct session {
    FILE *answers;
    bool compiles;
    json_t *opened; /* the open request */
    struct backend_target target;
    struct backend_device *device;
    struct backend_queue *queue;
    json_t *toolchain;
    struct cells cells;
    struct loaded_program *programs;
    size_t program_count;
};

MUST_CHECK bool session_open(struct session *session, const json_t *request, struct fault *fault);
void session_close(struct session *session);
/* Writes one line to the worker, and releases `message`. */
void session_send(struct session *session, json_t *message);
/* A new {"status", "message"} object. */
json_t *session_failure(const struct fault *fault);

void session_key(const struct session *session, const struct manifest *manifest,
                 const json_t *recipe, char key[HASH_TEXT_SIZE]);
/* Sets each stage's program from `binaries`, {key: folder}. Programs stay loaded until a later
 * `session_trim`. */
MUST_CHECK bool session_load(struct session *session, const struct manifest *manifest,
                             struct call *call, const json_t *binaries, struct fault *fault);
/* Compiles and loads a program of the runner's own. The caller unloads it. */
struct backend_program *session_build(struct session *session, const struct backend_build *build,
                                      struct fault *fault);

/* Between requests: frees what has piled up. */
void session_trim(struct session *session);

/* Each adds its results to `answer`. */
typedef bool request_handler(struct session *session, const struct manifest *manifest,
                             const json_t *request, json_t *answer, struct fault *fault);
request_handler request_survey;
request_handler request_plan;
request_handler request_compile;
request_handler request_measure;
MUST_CHECK bool request_assumptions(struct session *session, json_t *answer, struct fault *fault);
MUST_CHECK bool request_selftest(struct session *session, struct fault *fault);

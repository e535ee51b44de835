/* The known-good check: a compile, both copies and a timed launch, with a known result. */
#include "common/base/files.h"
#include "common/base/memory.h"
#include "worker/runners/native/session.h"

enum {
    GROUP_SIZE = 64,
    GROUPS = 16,
    ITEMS = GROUP_SIZE * GROUPS,
    TIMEOUT_SECONDS = 30,
};

static const struct backend_build build = {
    .source = "__kernel void selftest(__global uint *values) {\n"
              "    uint i = get_global_id(0);\n"
              "    values[i] = values[i] * FACTOR + i;\n"
              "}\n",
    .defines = "-DFACTOR=7u",
    .entry = "selftest",
    .local = {GROUP_SIZE, 1, 1},
};

static bool compute(struct backend_queue *queue, struct backend_program *program,
                    struct backend_buffer *buffer, struct fault *fault) {
    const struct backend *backend = queue->device->backend;
    uint32_t inputs[ITEMS];
    uint32_t outputs[ITEMS];
    struct rng rng = {ITEMS};
    for (size_t i = 0; i < ITEMS; i++)
        inputs[i] = (uint32_t)rng_next(&rng);
    struct backend_argument argument = {.buffer = buffer};
    struct backend_launch launch = {program, &argument, 1, {GROUPS, 1, 1}};
    double microseconds;
    if (!backend->write(queue, buffer, 0, inputs, sizeof inputs, fault) ||
        !backend->run(queue, &launch, 1, TIMEOUT_SECONDS, &microseconds, fault) ||
        !backend->read(queue, buffer, 0, outputs, sizeof outputs, fault))
        return false;
    for (uint32_t i = 0; i < ITEMS; i++) {
        if (outputs[i] != inputs[i] * 7 + i)
            return fault_set(fault, TRIAL_WRONG, "the known-good kernel got value %u wrong", i);
    }
    return true;
}

bool request_selftest(struct session *session, struct fault *fault) {
    struct backend_device *device = session->device;
    const struct backend *backend = device->backend;
    struct backend_program *program = session_build(session, &build, fault);
    struct backend_buffer *buffer =
        program ? backend->buffer_new(device, ITEMS * sizeof(uint32_t), fault) : NULL;
    bool ok = buffer && compute(session->queue, program, buffer, fault);
    if (ok || !fault->fatal) {
        backend->buffer_free(buffer);
        backend->unload(program);
    }
    return ok;
}

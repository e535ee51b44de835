/* A tensor of a manifest: its host copy and its device buffers. */
#pragma once

#include "common/base/rng.h"
#include "worker/runners/native/backend.h"
#include "worker/runners/native/formats.h"

enum {
    /* Host loops over fewer elements than this are not worth a team of threads. */
    PARALLEL_ELEMENTS = 1 << 21
};

enum tensor_role {
    TENSOR_INPUT,
    TENSOR_WEIGHT, /* timed over rotating copies */
    TENSOR_OUTPUT,
    TENSOR_SCRATCH, /* its size may depend on the config; it lives in the workspace */
};

struct tensor_shape {
    enum format format;
    size_t rows; /* the product of all sizes but the last */
    size_t columns;
    size_t bytes;
};

struct distribution {
    enum {
        DISTRIBUTION_NORMAL,
        DISTRIBUTION_UNIFORM,
        DISTRIBUTION_LOG_UNIFORM,
        DISTRIBUTION_INTEGERS,
        DISTRIBUTION_BITS,
    } kind;
    double first;
    double second;
};

struct tensor {
    char *name;
    enum tensor_role role;
    struct tensor_shape shape;
    void *host;      /* of an output: what was last read back */
    float *expected; /* of an output, once the reference is known */
    struct backend_buffer **copies;
    size_t copy_count;
    struct backend_buffer *guarded; /* an output with its guard bands; copies[0] is a view of it */
    int references;
};

MUST_CHECK bool tensor_check_declaration(const json_t *declaration, struct error *error);
/* These take a checked declaration. `config` is NULL except for scratch. */
enum tensor_role tensor_role_of(const json_t *declaration);
MUST_CHECK bool tensor_shape_of(const json_t *declaration, const json_t *scope,
                                const json_t *config, struct tensor_shape *shape,
                                struct error *error);
MUST_CHECK bool tensor_distribution_of(const json_t *declaration, const json_t *scope,
                                       enum format format, struct distribution *distribution,
                                       struct error *error);

/* On the host alone. Inputs and weights get their declared random values. */
struct tensor *tensor_new(const char *name, const json_t *declaration, const json_t *scope,
                          uint64_t seed, struct fault *fault);
/* Drops one reference. */
void tensor_release(struct tensor *tensor, const struct backend *backend);
/* The generator of the values of a tensor with that name. */
struct rng tensor_rng(const char *name, uint64_t seed);

/* Allocates the device buffers that are missing, and writes the host's values to them. */
MUST_CHECK bool tensor_upload(struct tensor *tensor, struct backend_queue *queue, size_t copies,
                              struct fault *fault);
/* Fills an output with NaN, and its guard bands with a pattern. */
MUST_CHECK bool tensor_poison(struct tensor *tensor, struct backend_queue *queue,
                              struct fault *fault);
/* Mends the copies of an input or a weight that differ from `host`, and then sets `*spoiled`. */
MUST_CHECK bool tensor_restore(struct tensor *tensor, struct backend_queue *queue, bool *spoiled,
                               struct fault *fault);
/* Reads an output back. Clears `*guards_intact` if a guard band has changed. */
MUST_CHECK bool tensor_download(struct tensor *tensor, struct backend_queue *queue,
                                bool *guards_intact, struct fault *fault);
/* Fills memory with bytes that are NaN in every floating-point format. */
void tensor_fill_poison(void *memory, size_t bytes);

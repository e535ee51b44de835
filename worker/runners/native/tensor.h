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
    TENSOR_WEIGHT,   /* timed over rotating copies */
    TENSOR_IN_PLACE, /* starts as an input, and is compared as an output */
    TENSOR_OUTPUT,
    TENSOR_SCRATCH, /* its size may depend on the config; it lives in the workspace */
};

/* What an output holds before a checked launch. */
enum fill {
    FILL_NAN,
    FILL_POSITIVE,
    FILL_NEGATIVE,
    FILL_TIMED, /* whatever the last launch left */
};

enum damage {
    DAMAGE_NONE,
    DAMAGE_VALUES,
    DAMAGE_GUARDS,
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
    void *initial;   /* of a tensor that is updated in place */
    float *expected; /* of an output, once the reference is known */
    struct backend_buffer **copies;
    size_t copy_count;
    struct backend_buffer *guarded; /* copies[0] is a view of this, between guard bands */
    int references;
};

static inline bool tensor_role_is_result(enum tensor_role role) {
    return role == TENSOR_OUTPUT || role == TENSOR_IN_PLACE;
}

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
/* Prepares a result for a checked launch. One that is updated in place gets its first values. */
MUST_CHECK bool tensor_reset(struct tensor *tensor, struct backend_queue *queue, enum fill before,
                             struct fault *fault);
/* Mends the guard bands and, of an input or a weight, the first `copies` copies. */
MUST_CHECK bool tensor_audit(struct tensor *tensor, struct backend_queue *queue, size_t copies,
                             enum damage *damage, struct fault *fault);
/* Reads a result back into `host`. */
MUST_CHECK bool tensor_download(struct tensor *tensor, struct backend_queue *queue,
                                struct fault *fault);
/* Fills memory with bytes that are NaN in every floating-point format. */
void tensor_fill_poison(void *memory, size_t bytes);

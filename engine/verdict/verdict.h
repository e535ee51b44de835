/* For one model: what a release would change in a server's step against stock, and how to serve.
 * Times are those of the tuned layers alone, summed over a step. */
#pragma once

#include "common/release/release.h"
#include "engine/layout.h"

enum {
    /* Steps of more tokens than this count as prefill. */
    VERDICT_MAX_DECODE = 256
};

struct step_time {
    double stock_us;   /* 0 if nothing is known of such a step */
    double advised_us; /* served as the verdict says */
    double tuned_us;   /* with every tuned kernel in use, whether that pays or not */
    double untuned_us; /* the same kernels, without our files */
    double floor_us;   /* reading the bytes at the card's measured speed; 0 if unknown */
};

enum part_finding {
    PART_UNMEASURED,  /* see `why` */
    PART_UNREACHABLE, /* no flag is known to be safe that would bring the server to the kernel */
    PART_LOSES,       /* the flags would slow some step, or gain too little */
    PART_WINS,        /* with the flags */
    PART_NO_GAIN,     /* stock runs the tuned kernel, and about as well */
    PART_GAINS, /* stock runs the tuned kernel, and reads the files by itself; or the plugin gains
                 */
};

/* The layers that one kernel serves. */
struct verdict_part {
    const struct layout *layout;
    enum part_finding finding;
    const char *why;
    const char *stock; /* what stock runs them with, for people; or NULL */
    const char *const *flags;
    struct step_time decode, prefill; /* means over the sizes, by their weight */
    int64_t slower_at;                /* a size at which the tuned kernel loses to stock, or 0 */
    struct verdict_layer {
        const struct release_shape *shape; /* NULL if it is not tuned */
        int64_t count;
        const char *name;
    } * layers;
    size_t layer_count;
    const struct release_entry *newest; /* older entries count if stock was the same for them */
};

enum advice {
    ADVICE_UNKNOWN, /* stock was not measured, so no flag is recommended */
    ADVICE_KEEP_STOCK,
    ADVICE_SERVE,
};

struct verdict {
    const json_t *model; /* NULL for shapes without a model */
    enum advice advice;
    const char *const *flags; /* to add to `vllm serve`; ends with NULL */
    bool plugin;              /* is to be served with */
    bool weighted;            /* by the model's traffic; otherwise all sizes count alike */
    struct step_size {
        int64_t batch;
        double weight;
    } * sizes;
    size_t size_count;
    struct step_time decode, prefill;
    struct verdict_part *parts;
    size_t part_count;
};

struct verdicts {
    struct verdict *items;
    size_t count;
};

/* One for each of `models`, which have "layers" and perhaps "serve_flags" and "traffic". Without
 * any, one for `shapes`. Kernels that no engine runs get none. They borrow from the arguments. */
struct verdicts verdicts_of(const struct release *release, const json_t *models,
                            const struct release_shape *const *shapes, size_t shape_count,
                            struct arena *arena);
/* A step of `batch` tokens. */
struct step_time verdict_step(const struct verdict *verdict, int64_t batch);

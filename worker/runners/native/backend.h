/* What the native runner needs from a device API. OpenCL and Level Zero implement it.
 *
 * Each implementation embeds the public structs below at the start of its own. A call that fails
 * returns false or NULL and fills `fault`. Destructors accept NULL. Threads may share a device,
 * but a queue or a program belongs to one thread at a time. */
#pragma once

#include "common/kernel/trial.h"

#include <stddef.h>
#include <stdint.h>

struct fault {
    enum trial_status status;
    bool fatal;   /* the process cannot use the device again */
    bool corrupt; /* a binary's folder could not be loaded */
    char message[4096];
};

/* Returns false. A hang, a crash or a lost device is fatal. */
bool fault_set(struct fault *fault, enum trial_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The "device" of an open request. */
struct backend_target {
    const char *backend; /* "xpu", "cuda", "rocm" or "cpu" */
    const char *uuid;
    const char *name;
    const char *pci_id;
    const char *cache; /* a folder for helper files */
    bool simulated;
    bool compile_only; /* the process only calls `compile`, so it may leave the card alone */
};

struct backend_device {
    const struct backend *backend;
    uint64_t memory_bytes;
    uint64_t cache_bytes; /* the last level, which rotating weights must outsize; 0 if unknown */
    uint64_t max_local_bytes;
    size_t max_group_size;
    bool simulated;
    const char *compiler_warning; /* why a lesser compiler is in use, or NULL */
};

struct backend_buffer {
    size_t bytes;
};

/* In order. */
struct backend_queue {
    struct backend_device *device;
};

/* One entry point of a source. It declares its work-group size with reqd_work_group_size or not
 * at all; every launch uses `local`. */
struct backend_build {
    const char *source;  /* OpenCL C 1.2, with no includes */
    const char *defines; /* "-DNAME=value ...", without quotes or spaces inside a value */
    const char *entry;
    size_t local[3];
    int registers; /* the config's `grf_mode` on Intel GPUs (128 or 256); 0 leaves the choice */
};

/* -1 means unknown. */
struct backend_program {
    int64_t registers;
    int64_t spill_bytes;
    int64_t local_bytes;
    size_t argument_count;
};

/* A buffer, or else 4 bytes passed by value. */
struct backend_argument {
    struct backend_buffer *buffer;
    union {
        int32_t integer;
        float real;
    };
};

struct backend_launch {
    struct backend_program *program;
    const struct backend_argument *arguments;
    size_t argument_count;
    size_t groups[3]; /* work-groups, each at least 1 */
};

struct backend {
    /* The file in a compiled folder that holds the code. */
    const char *(*code_file)(const struct backend_device *device);
    /* Names the stopwatch of `run`, for the survey. */
    const char *timing;

    /* Unless `compile_only`, confirms by UUID that it got that card. */
    struct backend_device *(*open)(const struct backend_target *target, struct fault *fault);
    void (*close)(struct backend_device *device);
    /* A new {name: version text} object of all that changes generated code. */
    json_t *(*toolchain)(struct backend_device *device);

    /* Writes files into an empty folder. A bad source gives TRIAL_COMPILE_ERROR and the log. */
    bool (*compile)(struct backend_device *device, const struct backend_build *build,
                    const char *folder, struct fault *fault);
    /* Sets `corrupt` for a damaged folder, and TRIAL_OUT_OF_RESOURCES for what cannot launch. */
    struct backend_program *(*load)(struct backend_device *device,
                                    const struct backend_build *build, const char *folder,
                                    struct fault *fault);
    void (*unload)(struct backend_program *program);

    /* Device memory of undefined content. Free it only when no queue still uses it. */
    struct backend_buffer *(*buffer_new)(struct backend_device *device, size_t bytes,
                                         struct fault *fault);
    /* Part of a buffer, to pass as an argument. `offset` is a multiple of 4096. A view is freed
     * with `buffer_free`, before its parent. */
    struct backend_buffer *(*buffer_view)(struct backend_buffer *parent, size_t offset,
                                          size_t bytes, struct fault *fault);
    void (*buffer_free)(struct backend_buffer *buffer);

    struct backend_queue *(*queue_new)(struct backend_device *device, struct fault *fault);
    void (*queue_free)(struct backend_queue *queue);
    /* These follow the queue's earlier work, and return when the copy is complete. */
    bool (*write)(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                  const void *bytes, size_t length, struct fault *fault);
    bool (*read)(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                 void *bytes, size_t length, struct fault *fault);
    /* Submits a launch without waiting for it. The arguments are copied. */
    bool (*submit)(struct backend_queue *queue, const struct backend_launch *launch,
                   struct fault *fault);
    /* Waits for the queue's work. After `seconds` it gives TRIAL_HANG. */
    bool (*finish)(struct backend_queue *queue, double seconds, struct fault *fault);
    /* Submits up to BACKEND_MAX_RUN launches back to back, waits as `finish` does, and gives each
     * one's time on the device in microseconds. */
    bool (*run)(struct backend_queue *queue, const struct backend_launch *launches, size_t count,
                double seconds, double *microseconds, struct fault *fault);
};

enum {
    BACKEND_MAX_RUN = 256
};

extern const struct backend opencl_backend;
extern const struct backend level_zero_backend;

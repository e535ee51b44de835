/* What the files of the Level Zero backend share. The functions are those of `struct backend`. */
#pragma once

#include "worker/device/ze_loader.h"
#include "worker/runners/native/backend.h"

struct ze_device {
    struct backend_device base;
    struct ze_compiler *compiler;
    const struct ze_card *card; /* NULL in a process that only compiles */
    ze_context_handle_t context;
    ze_device_compute_properties_t limits;
    uint32_t queue_group;
};

struct ze_buffer {
    struct backend_buffer base;
    char *address;
    ze_context_handle_t owner; /* NULL for a view */
};

struct ze_program {
    struct backend_program base;
    ze_module_handle_t module;
    ze_kernel_handle_t kernel;
};

/* True for success. Otherwise fills `fault`, with `status` unless the result says more. */
MUST_CHECK bool ze_check(ze_result_t result, const char *call, enum trial_status status,
                         struct fault *fault);
#define ZE_TRY(status, fault, call, ...) ze_check(ze.call(__VA_ARGS__), #call, status, fault)

struct backend_program *ze_program_load(struct backend_device *base,
                                        const struct backend_build *build, const char *folder,
                                        struct fault *fault);
void ze_program_unload(struct backend_program *base);

struct backend_queue *ze_queue_new(struct backend_device *base, struct fault *fault);
void ze_queue_free(struct backend_queue *base);
bool ze_queue_write(struct backend_queue *base, struct backend_buffer *buffer, size_t offset,
                    const void *bytes, size_t length, struct fault *fault);
bool ze_queue_read(struct backend_queue *base, struct backend_buffer *buffer, size_t offset,
                   void *bytes, size_t length, struct fault *fault);
bool ze_queue_submit(struct backend_queue *base, const struct backend_launch *launch,
                     struct fault *fault);
bool ze_queue_finish(struct backend_queue *base, double seconds, struct fault *fault);
bool ze_queue_run(struct backend_queue *base, const struct backend_launch *launches, size_t count,
                  double seconds, double *microseconds, struct fault *fault);

/* The time between two kernel timestamps, of which only the low bits count, and may wrap. */
double ze_ticks_to_microseconds(uint64_t start, uint64_t end, uint32_t valid_bits,
                                uint64_t ticks_per_second);

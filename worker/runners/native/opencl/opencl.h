/* Shared by the files of the OpenCL backend. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120

#include "worker/runners/native/backend.h"

#include <CL/cl.h>

struct opencl_device {
    struct backend_device base;
    cl_platform_id platform;
    cl_device_id id;
    cl_context context;
    bool nvidia;
    char *private_folder; /* PoCL's files of this process, or NULL */
    int private_lock;
};

struct opencl_program {
    struct backend_program base;
    cl_program program;
    cl_kernel kernel;
    size_t local[3];
};

/* Sets the variables that the loader and the drivers read, before the first OpenCL call. */
MUST_CHECK bool opencl_prepare(struct opencl_device *device, const struct backend_target *target,
                               struct fault *fault);
void opencl_clean_up(struct opencl_device *device);
/* Returns false, with the status that the code means for a call that runs no kernel. */
bool opencl_fail(struct fault *fault, const char *call, cl_int code);
const char *opencl_code_name(cl_int code);

/* The members of `opencl_backend`. */
bool opencl_compile(struct backend_device *base, const struct backend_build *build,
                    const char *folder, struct fault *fault);
struct backend_program *opencl_load(struct backend_device *base, const struct backend_build *build,
                                    const char *folder, struct fault *fault);
void opencl_unload(struct backend_program *base);
struct backend_buffer *opencl_buffer_new(struct backend_device *base, size_t bytes,
                                         struct fault *fault);
struct backend_buffer *opencl_buffer_view(struct backend_buffer *parent, size_t offset,
                                          size_t bytes, struct fault *fault);
void opencl_buffer_free(struct backend_buffer *buffer);
struct backend_queue *opencl_queue_new(struct backend_device *base, struct fault *fault);
void opencl_queue_free(struct backend_queue *queue);
bool opencl_write(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                  const void *bytes, size_t length, struct fault *fault);
bool opencl_read(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                 void *bytes, size_t length, struct fault *fault);
bool opencl_submit(struct backend_queue *queue, const struct backend_launch *launch,
                   struct fault *fault);
bool opencl_finish(struct backend_queue *queue, double seconds, struct fault *fault);
bool opencl_run(struct backend_queue *queue, const struct backend_launch *launches, size_t count,
                double seconds, double *microseconds, struct fault *fault);

/* Buffers, queues and launches. */
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "worker/runners/native/opencl/opencl.h"

#include <assert.h>
#include <math.h>

struct opencl_buffer {
    struct backend_buffer base;
    cl_mem memory;
};

struct opencl_queue {
    struct backend_queue base;
    cl_command_queue commands;
};

static cl_mem memory_of(const struct backend_buffer *buffer) {
    return ((const struct opencl_buffer *)buffer)->memory;
}

static cl_command_queue commands_of(const struct backend_queue *queue) {
    return ((const struct opencl_queue *)queue)->commands;
}

static struct backend_buffer *wrap(cl_mem memory, size_t bytes, cl_int code, struct fault *fault) {
    if (!memory) {
        opencl_fail(fault, "allocating a buffer", code);
        return NULL;
    }
    struct opencl_buffer *buffer = xcalloc(1, sizeof *buffer);
    *buffer = (struct opencl_buffer){{bytes}, memory};
    return &buffer->base;
}

struct backend_buffer *opencl_buffer_new(struct backend_device *base, size_t bytes,
                                         struct fault *fault) {
    cl_int code;
    cl_context context = ((const struct opencl_device *)base)->context;
    cl_mem memory = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, &code);
    return wrap(memory, bytes, code, fault);
}

struct backend_buffer *opencl_buffer_view(struct backend_buffer *parent, size_t offset,
                                          size_t bytes, struct fault *fault) {
    cl_int code;
    cl_buffer_region region = {offset, bytes};
    cl_mem memory = clCreateSubBuffer(memory_of(parent), CL_MEM_READ_WRITE,
                                      CL_BUFFER_CREATE_TYPE_REGION, &region, &code);
    return wrap(memory, bytes, code, fault);
}

void opencl_buffer_free(struct backend_buffer *buffer) {
    if (buffer)
        clReleaseMemObject(memory_of(buffer));
    free(buffer);
}

struct backend_queue *opencl_queue_new(struct backend_device *base, struct fault *fault) {
    const struct opencl_device *device = (const struct opencl_device *)base;
    cl_int code;
    cl_command_queue commands =
        clCreateCommandQueue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, &code);
    if (!commands) {
        opencl_fail(fault, "clCreateCommandQueue", code);
        return NULL;
    }
    struct opencl_queue *queue = xcalloc(1, sizeof *queue);
    *queue = (struct opencl_queue){{base}, commands};
    return &queue->base;
}

void opencl_queue_free(struct backend_queue *queue) {
    if (queue)
        clReleaseCommandQueue(commands_of(queue));
    free(queue);
}

/* A blocking write need not have reached the device, where another queue may look for it. */
bool opencl_write(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                  const void *bytes, size_t length, struct fault *fault) {
    cl_int code = clEnqueueWriteBuffer(commands_of(queue), memory_of(buffer), CL_TRUE, offset,
                                       length, bytes, 0, NULL, NULL);
    if (code == CL_SUCCESS)
        code = clFinish(commands_of(queue));
    return code == CL_SUCCESS || opencl_fail(fault, "clEnqueueWriteBuffer", code);
}

bool opencl_read(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                 void *bytes, size_t length, struct fault *fault) {
    cl_int code = clEnqueueReadBuffer(commands_of(queue), memory_of(buffer), CL_TRUE, offset,
                                      length, bytes, 0, NULL, NULL);
    return code == CL_SUCCESS || opencl_fail(fault, "clEnqueueReadBuffer", code);
}

static bool enqueue(struct backend_queue *queue, const struct backend_launch *launch,
                    cl_event *event, struct fault *fault) {
    const struct opencl_program *program = (const struct opencl_program *)launch->program;
    for (cl_uint i = 0; i < launch->argument_count; i++) {
        const struct backend_argument *argument = &launch->arguments[i];
        cl_mem memory = argument->buffer ? memory_of(argument->buffer) : NULL;
        cl_int code = memory ? clSetKernelArg(program->kernel, i, sizeof(cl_mem), &memory)
                             : clSetKernelArg(program->kernel, i, 4, &argument->integer);
        if (code != CL_SUCCESS)
            return fault_set(fault, TRIAL_UNSUPPORTED,
                             "argument %u of the manifest is %s, but the kernel's is not (%s)",
                             i + 1, memory ? "a tensor" : "a 32-bit number",
                             opencl_code_name(code));
    }
    size_t global[3];
    for (size_t i = 0; i < 3; i++)
        global[i] = launch->groups[i] * program->local[i];
    cl_int code = clEnqueueNDRangeKernel(commands_of(queue), program->kernel, 3, NULL, global,
                                         program->local, 0, NULL, event);
    if (code == CL_OUT_OF_RESOURCES || code == CL_INVALID_WORK_GROUP_SIZE ||
        code == CL_INVALID_WORK_ITEM_SIZE || code == CL_INVALID_GLOBAL_WORK_SIZE)
        return fault_set(fault, TRIAL_OUT_OF_RESOURCES, "the kernel cannot launch: %s",
                         opencl_code_name(code));
    return code == CL_SUCCESS || opencl_fail(fault, "clEnqueueNDRangeKernel", code);
}

bool opencl_submit(struct backend_queue *queue, const struct backend_launch *launch,
                   struct fault *fault) {
    if (!enqueue(queue, launch, NULL, fault))
        return false;
    cl_int code = clFlush(commands_of(queue));
    return code == CL_SUCCESS || opencl_fail(fault, "clFlush", code);
}

/* OpenCL has no wait with a limit. Pauses grow with the time waited, which keeps short waits
 * precise and leaves the cores to a CPU device. */
static bool wait_for(struct backend_queue *queue, cl_event event, double seconds,
                     struct fault *fault) {
    double start = clock_now();
    cl_int code = clFlush(commands_of(queue));
    cl_int state = CL_QUEUED;
    while (code == CL_SUCCESS) {
        code = clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
        if (state <= CL_COMPLETE)
            break;
        double waited = clock_now() - start;
        if (waited > seconds)
            return fault_set(fault, TRIAL_HANG, "the kernel did not finish in %g s", seconds);
        clock_sleep(fmin(fmax(waited / 16, 20e-6), 0.02));
    }
    code = code != CL_SUCCESS ? code : state;
    if (code == CL_SUCCESS)
        code = clFinish(commands_of(queue));
    return code == CL_SUCCESS || opencl_fail(fault, "the kernel failed on the device", code);
}

bool opencl_finish(struct backend_queue *queue, double seconds, struct fault *fault) {
    cl_event event;
    cl_int code = clEnqueueMarkerWithWaitList(commands_of(queue), 0, NULL, &event);
    if (code != CL_SUCCESS)
        return opencl_fail(fault, "clEnqueueMarkerWithWaitList", code);
    bool ok = wait_for(queue, event, seconds, fault);
    clReleaseEvent(event);
    return ok;
}

static bool read_time(cl_event event, double *microseconds, struct fault *fault) {
    cl_ulong start = 0;
    cl_ulong end = 0;
    cl_int code =
        clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    if (code == CL_SUCCESS)
        code = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    /* A kernel shorter than the timer's step still took some time. */
    *microseconds = (end > start ? (double)(end - start) : 1) / 1e3;
    return code == CL_SUCCESS || opencl_fail(fault, "clGetEventProfilingInfo", code);
}

bool opencl_run(struct backend_queue *queue, const struct backend_launch *launches, size_t count,
                double seconds, double *microseconds, struct fault *fault) {
    assert(count > 0 && count <= BACKEND_MAX_RUN);
    cl_event events[BACKEND_MAX_RUN];
    size_t submitted = 0;
    while (submitted < count && enqueue(queue, &launches[submitted], &events[submitted], fault))
        submitted++;
    /* What was submitted must end even if the rest could not be. */
    bool ok = submitted > 0 && wait_for(queue, events[submitted - 1], seconds, fault) &&
              submitted == count;
    for (size_t i = 0; i < submitted; i++) {
        ok = ok && read_time(events[i], &microseconds[i], fault);
        clReleaseEvent(events[i]);
    }
    return ok;
}

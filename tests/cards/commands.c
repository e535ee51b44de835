/* The test driver's command lists and events. It refuses what a card would silently get wrong:
 * commands with no barrier between them, and an event used again without a reset. */
#include "tests/cards/opencl.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    POLL_NANOSECONDS = 200000
};

struct list {
    struct card *card;
    cl_command_queue opencl;
    bool needs_barrier;
    bool hung;
};

struct pool {
    bool timestamps;
};

struct event {
    bool timestamps;
    struct list *list; /* NULL until it is used */
    cl_event opencl;
};

static ze_result_t refuse(const char *misuse) {
    fprintf(stderr, "test driver: %s\n", misuse);
    return ZE_RESULT_ERROR_INVALID_ARGUMENT;
}

static ze_result_t list_create(ze_context_handle_t handle, ze_device_handle_t device,
                               const ze_command_queue_desc_t *description,
                               ze_command_list_handle_t *out) {
    const struct context *context = (struct context *)handle;
    if (description->ordinal != COMPUTE_QUEUE_GROUP)
        return refuse("that queue group cannot compute");
    const cl_queue_properties profiling[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    struct list *list = calloc(1, sizeof *list);
    list->card = (struct card *)device;
    list->opencl =
        clCreateCommandQueueWithProperties(context->opencl, context->device, profiling, NULL);
    *out = (ze_command_list_handle_t)list;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t list_destroy(ze_command_list_handle_t handle) {
    struct list *list = (struct list *)handle;
    clFinish(list->opencl);
    clReleaseCommandQueue(list->opencl);
    free(list);
    return ZE_RESULT_SUCCESS;
}

/* `*signal` is where OpenCL puts the command's event. */
static ze_result_t begin_command(struct list *list, bool barrier, struct event *event,
                                 cl_event **signal) {
    if (list->card->lost)
        return ZE_RESULT_ERROR_DEVICE_LOST;
    if (list->needs_barrier && !barrier)
        return refuse("two commands may overlap");
    if (event && event->list)
        return refuse("an event is signalled twice");
    list->needs_barrier = !barrier;
    if (event)
        event->list = list;
    *signal = event ? &event->opencl : NULL;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t end_command(struct list *list, cl_int status) {
    clFlush(list->opencl);
    return status ? ZE_RESULT_ERROR_INVALID_ARGUMENT : ZE_RESULT_SUCCESS;
}

static ze_result_t append_barrier(ze_command_list_handle_t handle, ze_event_handle_t event,
                                  uint32_t wait_count, ze_event_handle_t *waits) {
    (void)wait_count, (void)waits;
    struct list *list = (struct list *)handle;
    cl_event *signal;
    ze_result_t result = begin_command(list, true, (struct event *)event, &signal);
    if (result || !signal)
        return result;
    return end_command(list, clEnqueueMarkerWithWaitList(list->opencl, 0, NULL, signal));
}

static ze_result_t append_copy(ze_command_list_handle_t handle, void *to, const void *from,
                               size_t size, ze_event_handle_t event, uint32_t wait_count,
                               ze_event_handle_t *waits) {
    (void)wait_count, (void)waits;
    struct list *list = (struct list *)handle;
    cl_event *signal;
    ze_result_t result = begin_command(list, false, (struct event *)event, &signal);
    if (result)
        return result;
    return end_command(list,
                       clEnqueueSVMMemcpy(list->opencl, CL_TRUE, to, from, size, 0, NULL, signal));
}

static void inject_faults(struct list *list, bool timed) {
    struct card *card = list->card;
    if (card_has(card, "broken")) {
        card_mark(card, "broken");
        card->lost = true;
    } else if (timed && card_has(card, "hang") && card_mark(card, "hang")) {
        list->hung = true;
    } else if (timed && card_has(card, "lost") && card_mark(card, "lost")) {
        card->lost = true;
    } else if (timed) {
        card_mark(card, "timed");
    }
}

static ze_result_t append_launch(ze_command_list_handle_t handle, ze_kernel_handle_t kernel_handle,
                                 const ze_group_count_t *grid, ze_event_handle_t event,
                                 uint32_t wait_count, ze_event_handle_t *waits) {
    (void)wait_count, (void)waits;
    struct list *list = (struct list *)handle;
    const struct kernel *kernel = (struct kernel *)kernel_handle;
    cl_event *signal;
    ze_result_t result = begin_command(list, false, (struct event *)event, &signal);
    if (result)
        return result;
    inject_faults(list, event != NULL);
    if (list->hung || list->card->lost || card_has(list->card, "wrong"))
        return end_command(list, clEnqueueMarkerWithWaitList(list->opencl, 0, NULL, signal));
    const size_t items[] = {grid->groupCountX * kernel->group[0],
                            grid->groupCountY * kernel->group[1],
                            grid->groupCountZ * kernel->group[2]};
    return end_command(list, clEnqueueNDRangeKernel(list->opencl, kernel->opencl, 3, NULL, items,
                                                    kernel->group, 0, NULL, signal));
}

static ze_result_t pool_create(ze_context_handle_t context, const ze_event_pool_desc_t *description,
                               uint32_t device_count, ze_device_handle_t *devices,
                               ze_event_pool_handle_t *out) {
    (void)context, (void)device_count, (void)devices;
    struct pool *pool = malloc(sizeof *pool);
    pool->timestamps = description->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP;
    *out = (ze_event_pool_handle_t)pool;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t pool_destroy(ze_event_pool_handle_t pool) {
    free(pool);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t event_create(ze_event_pool_handle_t pool, const ze_event_desc_t *description,
                                ze_event_handle_t *out) {
    (void)description;
    struct event *event = calloc(1, sizeof *event);
    event->timestamps = ((struct pool *)pool)->timestamps;
    *out = (ze_event_handle_t)event;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t event_reset(ze_event_handle_t handle) {
    struct event *event = (struct event *)handle;
    if (event->opencl)
        clReleaseEvent(event->opencl);
    *event = (struct event){.timestamps = event->timestamps};
    return ZE_RESULT_SUCCESS;
}

static ze_result_t event_destroy(ze_event_handle_t event) {
    event_reset(event);
    free(event);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t event_status(const struct event *event) {
    if (event->list && event->list->card->lost)
        return ZE_RESULT_ERROR_DEVICE_LOST;
    cl_int status = CL_QUEUED;
    if (event->opencl && !event->list->hung)
        clGetEventInfo(event->opencl, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status,
                       NULL);
    if (status < 0)
        return ZE_RESULT_ERROR_DEVICE_LOST;
    return status == CL_COMPLETE ? ZE_RESULT_SUCCESS : ZE_RESULT_NOT_READY;
}

/* An injected hang times out at once, so that tests need not sit through the wait. */
static ze_result_t event_wait(ze_event_handle_t handle, uint64_t nanoseconds) {
    const struct event *event = (struct event *)handle;
    if (nanoseconds == UINT64_MAX || !event->list)
        return refuse("a wait may never end");
    for (uint64_t waited = 0;; waited += POLL_NANOSECONDS) {
        ze_result_t result = event_status(event);
        if (result != ZE_RESULT_NOT_READY || waited >= nanoseconds || event->list->hung)
            return result;
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
}

static uint64_t ticks_at(cl_event event, cl_profiling_info moment) {
    cl_ulong nanoseconds = 0;
    clGetEventProfilingInfo(event, moment, sizeof nanoseconds, &nanoseconds, NULL);
    return (uint64_t)((unsigned __int128)nanoseconds * TICKS_PER_SECOND / 1000000000);
}

static ze_result_t event_timestamps(ze_event_handle_t handle, ze_kernel_timestamp_result_t *out) {
    const struct event *event = (struct event *)handle;
    ze_result_t result = event->timestamps ? event_status(event) : refuse("the pool has no timer");
    if (result)
        return result;
    uint64_t start = ticks_at(event->opencl, CL_PROFILING_COMMAND_START);
    uint64_t end = ticks_at(event->opencl, CL_PROFILING_COMMAND_END) + 1;
    if (card_has(event->list->card, "wrap")) {
        card_mark(event->list->card, "wrap");
        end = end - start - 1;
        start = UINT32_MAX;
    }
    out->global = out->context = (ze_kernel_timestamp_data_t){start, end};
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zeGetCommandListProcAddrTable(ze_api_version_t version,
                                                 ze_command_list_dditable_t *table) {
    (void)version;
    table->pfnCreateImmediate = list_create;
    table->pfnDestroy = list_destroy;
    table->pfnAppendBarrier = append_barrier;
    table->pfnAppendMemoryCopy = append_copy;
    table->pfnAppendLaunchKernel = append_launch;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zeGetEventPoolProcAddrTable(ze_api_version_t version,
                                               ze_event_pool_dditable_t *table) {
    (void)version;
    table->pfnCreate = pool_create;
    table->pfnDestroy = pool_destroy;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zeGetEventProcAddrTable(ze_api_version_t version, ze_event_dditable_t *table) {
    (void)version;
    table->pfnCreate = event_create;
    table->pfnDestroy = event_destroy;
    table->pfnHostReset = event_reset;
    table->pfnHostSynchronize = event_wait;
    table->pfnQueryKernelTimestamp = event_timestamps;
    return ZE_RESULT_SUCCESS;
}

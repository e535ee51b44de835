/* An immediate command list, and the stopwatch. Such a list only keeps its order by a flag that
 * older loaders reject, so a barrier follows every command. */
#include "common/base/memory.h"
#include "worker/runners/native/level_zero/level_zero.h"

#include <assert.h>
#include <stdlib.h>

/* A copy follows the queue's earlier work, so it needs a limit too. */
static const double COPY_SECONDS = 120;

struct event_set {
    ze_event_pool_handle_t pool;
    ze_event_handle_t events[BACKEND_MAX_RUN];
    size_t count;
};

struct ze_queue {
    struct backend_queue base;
    ze_command_list_handle_t list;
    struct event_set timers;
    struct event_set done;
};

static struct ze_device *device_of(const struct ze_queue *queue) {
    return (struct ze_device *)queue->base.device;
}

static bool create_events(const struct ze_device *device, struct event_set *set, size_t count,
                          ze_event_pool_flags_t flags, ze_event_scope_flags_t scope,
                          struct fault *fault) {
    ze_event_pool_desc_t pool = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                 .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE | flags,
                                 .count = (uint32_t)count};
    ze_device_handle_t card = device->card->handle;
    if (!ZE_TRY(TRIAL_CRASH, fault, zeEventPoolCreate, device->context, &pool, 1, &card,
                &set->pool))
        return false;
    for (; set->count < count; set->count++) {
        ze_event_desc_t event = {
            .stype = ZE_STRUCTURE_TYPE_EVENT_DESC, .index = (uint32_t)set->count, .signal = scope};
        if (!ZE_TRY(TRIAL_CRASH, fault, zeEventCreate, set->pool, &event, &set->events[set->count]))
            return false;
    }
    return true;
}

static void destroy_events(struct event_set *set) {
    for (size_t i = 0; i < set->count; i++)
        ze.zeEventDestroy(set->events[i]);
    if (set->pool)
        ze.zeEventPoolDestroy(set->pool);
}

struct backend_queue *ze_queue_new(struct backend_device *base, struct fault *fault) {
    const struct ze_device *device = (struct ze_device *)base;
    struct ze_queue *queue = xcalloc(1, sizeof *queue);
    queue->base.device = base;
    ze_command_queue_desc_t list = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                    .ordinal = device->queue_group,
                                    .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    /* Signalling the host flushes the caches, so only the end of a run does it. */
    if (ZE_TRY(TRIAL_CRASH, fault, zeCommandListCreateImmediate, device->context,
               device->card->handle, &list, &queue->list) &&
        create_events(device, &queue->timers, BACKEND_MAX_RUN, ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP,
                      0, fault) &&
        create_events(device, &queue->done, 1, 0, ZE_EVENT_SCOPE_FLAG_HOST, fault))
        return &queue->base;
    ze_queue_free(&queue->base);
    return NULL;
}

void ze_queue_free(struct backend_queue *base) {
    struct ze_queue *queue = (struct ze_queue *)base;
    if (!queue)
        return;
    if (queue->list)
        ze.zeCommandListDestroy(queue->list);
    destroy_events(&queue->timers);
    destroy_events(&queue->done);
    free(queue);
}

static bool append_barrier(struct ze_queue *queue, ze_event_handle_t signal, struct fault *fault) {
    return ZE_TRY(TRIAL_CRASH, fault, zeCommandListAppendBarrier, queue->list, signal, 0, NULL);
}

static bool wait_for(struct ze_queue *queue, ze_event_handle_t event, double seconds,
                     struct fault *fault) {
    ze_result_t result = ze.zeEventHostSynchronize(event, (uint64_t)(seconds * 1e9));
    if (result != ZE_RESULT_NOT_READY)
        return ze_check(result, "zeEventHostSynchronize", TRIAL_CRASH, fault);
    return ZE_TRY(TRIAL_HANG, fault, zeDeviceGetStatus, device_of(queue)->card->handle) &&
           fault_set(fault, TRIAL_HANG, "the card did not finish within %g s", seconds);
}

bool ze_queue_finish(struct backend_queue *base, double seconds, struct fault *fault) {
    struct ze_queue *queue = (struct ze_queue *)base;
    ze_event_handle_t done = queue->done.events[0];
    return append_barrier(queue, done, fault) && wait_for(queue, done, seconds, fault) &&
           ZE_TRY(TRIAL_CRASH, fault, zeEventHostReset, done);
}

static bool copy(struct backend_queue *base, void *to, const void *from, size_t length,
                 struct fault *fault) {
    return !length || (ZE_TRY(TRIAL_CRASH, fault, zeCommandListAppendMemoryCopy,
                              ((struct ze_queue *)base)->list, to, from, length, NULL, 0, NULL) &&
                       ze_queue_finish(base, COPY_SECONDS, fault));
}

bool ze_queue_write(struct backend_queue *base, struct backend_buffer *buffer, size_t offset,
                    const void *bytes, size_t length, struct fault *fault) {
    assert(offset + length <= buffer->bytes);
    return copy(base, ((struct ze_buffer *)buffer)->address + offset, bytes, length, fault);
}

bool ze_queue_read(struct backend_queue *base, struct backend_buffer *buffer, size_t offset,
                   void *bytes, size_t length, struct fault *fault) {
    assert(offset + length <= buffer->bytes);
    return copy(base, bytes, ((struct ze_buffer *)buffer)->address + offset, length, fault);
}

static bool set_arguments(const struct backend_launch *launch, struct fault *fault) {
    ze_kernel_handle_t kernel = ((struct ze_program *)launch->program)->kernel;
    for (uint32_t i = 0; i < launch->argument_count; i++) {
        const struct backend_argument *argument = &launch->arguments[i];
        const struct ze_buffer *buffer = (struct ze_buffer *)argument->buffer;
        size_t size = buffer ? sizeof buffer->address : sizeof argument->integer;
        const void *value = buffer ? (const void *)&buffer->address : &argument->integer;
        if (!ZE_TRY(TRIAL_COMPILE_ERROR, fault, zeKernelSetArgumentValue, kernel, i, size, value))
            return false;
    }
    return true;
}

static bool append_launch(struct ze_queue *queue, const struct backend_launch *launch,
                          ze_event_handle_t timer, struct fault *fault) {
    const ze_device_compute_properties_t *limits = &device_of(queue)->limits;
    const size_t *groups = launch->groups;
    if (groups[0] > limits->maxGroupCountX || groups[1] > limits->maxGroupCountY ||
        groups[2] > limits->maxGroupCountZ)
        return fault_set(fault, TRIAL_OUT_OF_RESOURCES,
                         "the card cannot launch %zu x %zu x %zu work-groups", groups[0], groups[1],
                         groups[2]);
    ze_group_count_t grid = {(uint32_t)groups[0], (uint32_t)groups[1], (uint32_t)groups[2]};
    return set_arguments(launch, fault) &&
           ZE_TRY(TRIAL_OUT_OF_RESOURCES, fault, zeCommandListAppendLaunchKernel, queue->list,
                  ((struct ze_program *)launch->program)->kernel, &grid, timer, 0, NULL) &&
           append_barrier(queue, NULL, fault);
}

bool ze_queue_submit(struct backend_queue *base, const struct backend_launch *launch,
                     struct fault *fault) {
    return append_launch((struct ze_queue *)base, launch, NULL, fault);
}

double ze_ticks_to_microseconds(uint64_t start, uint64_t end, uint32_t valid_bits,
                                uint64_t ticks_per_second) {
    uint64_t mask = valid_bits >= 64 ? UINT64_MAX : (UINT64_C(1) << valid_bits) - 1;
    return (double)((end - start) & mask) * 1e6 / (double)ticks_per_second;
}

static bool read_timer(struct ze_queue *queue, ze_event_handle_t timer, double seconds,
                       double *microseconds, struct fault *fault) {
    ze_kernel_timestamp_result_t stamps;
    if (!wait_for(queue, timer, seconds, fault) ||
        !ZE_TRY(TRIAL_CRASH, fault, zeEventQueryKernelTimestamp, timer, &stamps))
        return false;
    const ze_device_properties_t *card = &device_of(queue)->card->properties;
    *microseconds = ze_ticks_to_microseconds(stamps.global.kernelStart, stamps.global.kernelEnd,
                                             card->kernelTimestampValidBits, card->timerResolution);
    return ZE_TRY(TRIAL_CRASH, fault, zeEventHostReset, timer);
}

bool ze_queue_run(struct backend_queue *base, const struct backend_launch *launches, size_t count,
                  double seconds, double *microseconds, struct fault *fault) {
    assert(count <= BACKEND_MAX_RUN);
    struct ze_queue *queue = (struct ze_queue *)base;
    size_t submitted = 0;
    while (submitted < count &&
           append_launch(queue, &launches[submitted], queue->timers.events[submitted], fault))
        submitted++;
    /* After a refused launch the earlier ones still run, and their timers must be reset. */
    if ((submitted < count && fault->fatal) || !ze_queue_finish(base, seconds, fault))
        return false;
    for (size_t i = 0; i < submitted; i++)
        if (!read_timer(queue, queue->timers.events[i], seconds, &microseconds[i], fault))
            return false;
    return submitted == count;
}

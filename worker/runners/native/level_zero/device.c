/* The Level Zero backend: a card, its memory, and the table that the runner calls. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "worker/runners/native/level_zero/compiler.h"
#include "worker/runners/native/level_zero/level_zero.h"

#include <assert.h>
#include <stdlib.h>

enum {
    MAX_QUEUE_GROUPS = 16,
    MAX_CACHES = 8,
    BUFFER_ALIGNMENT = 4096,
};

bool ze_check(ze_result_t result, const char *call, enum trial_status status, struct fault *fault) {
    switch (result) {
    case ZE_RESULT_SUCCESS:
        return true;
    case ZE_RESULT_ERROR_DEVICE_LOST:
    case ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET:
        status = TRIAL_DEVICE_LOST;
        break;
    case ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY:
    case ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY:
        /* Intel's driver also says this of a kernel that wants too much local memory. */
        if (status != TRIAL_OUT_OF_RESOURCES)
            status = TRIAL_OUT_OF_MEMORY;
        break;
    default:
        break;
    }
    return fault_set(fault, status, "%s: %s", call, ze_result_text(result, (char[64]){0}));
}

static bool find_compute_group(struct ze_device *device, struct fault *fault) {
    ze_command_queue_group_properties_t groups[MAX_QUEUE_GROUPS] = {0};
    for (size_t i = 0; i < MAX_QUEUE_GROUPS; i++)
        groups[i].stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES;
    uint32_t count = MAX_QUEUE_GROUPS;
    if (!ZE_TRY(TRIAL_UNSUPPORTED, fault, zeDeviceGetCommandQueueGroupProperties,
                device->card->handle, &count, groups))
        return false;
    for (device->queue_group = 0; device->queue_group < count; device->queue_group++)
        if (groups[device->queue_group].flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE)
            return true;
    return fault_set(fault, TRIAL_UNSUPPORTED, "the card has no compute engine");
}

static uint64_t largest_cache(ze_device_handle_t card) {
    ze_device_cache_properties_t caches[MAX_CACHES] = {0};
    for (size_t i = 0; i < MAX_CACHES; i++)
        caches[i].stype = ZE_STRUCTURE_TYPE_DEVICE_CACHE_PROPERTIES;
    uint32_t count = MAX_CACHES;
    uint64_t largest = 0;
    if (ze.zeDeviceGetCacheProperties(card, &count, caches) == ZE_RESULT_SUCCESS)
        for (uint32_t i = 0; i < count; i++)
            largest = caches[i].cacheSize > largest ? caches[i].cacheSize : largest;
    return largest;
}

static bool open_card(struct ze_device *device, const char *uuid, struct fault *fault) {
    struct error why;
    const struct ze_card *card = device->card = ze_card_find(uuid, &why);
    if (!card)
        return fault_set(fault, TRIAL_DEVICE_LOST, "%s", why.message);
    if (!card->properties.timerResolution || !card->properties.kernelTimestampValidBits)
        return fault_set(fault, TRIAL_UNSUPPORTED, "the driver reports no kernel timer");
    ze_context_desc_t context = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    device->limits.stype = ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES;
    if (!ZE_TRY(TRIAL_UNSUPPORTED, fault, zeDeviceGetComputeProperties, card->handle,
                &device->limits) ||
        !find_compute_group(device, fault) ||
        !ZE_TRY(TRIAL_DEVICE_LOST, fault, zeContextCreate, card->driver, &context,
                &device->context))
        return false;
    device->base.memory_bytes = card->memory_bytes;
    device->base.cache_bytes = largest_cache(card->handle);
    device->base.max_local_bytes = device->limits.maxSharedLocalMemory;
    device->base.max_group_size = device->limits.maxTotalGroupSize;
    device->base.simulated |= card->simulated;
    return true;
}

static void close_device(struct backend_device *base) {
    struct ze_device *device = (struct ze_device *)base;
    if (!device)
        return;
    if (device->context)
        ze.zeContextDestroy(device->context);
    ze_compiler_free(device->compiler);
    free(device);
}

static struct backend_device *open_device(const struct backend_target *target,
                                          struct fault *fault) {
    struct ze_device *device = xcalloc(1, sizeof *device);
    device->base.backend = &level_zero_backend;
    device->base.simulated = target->simulated;
    device->compiler = ze_compiler_find(target->pci_id, target->cache, fault);
    if (device->compiler)
        device->base.compiler_warning = ze_compiler_warning(device->compiler);
    if (device->compiler && (target->compile_only || open_card(device, target->uuid, fault)))
        return &device->base;
    close_device(&device->base);
    return NULL;
}

static json_t *describe_toolchain(struct backend_device *base) {
    struct ze_device *device = (struct ze_device *)base;
    json_t *toolchain = json_object();
    if (device->card)
        json_object_set_new(toolchain, "level_zero_driver",
                            json_text(device->card->driver_version));
    ze_compiler_describe(device->compiler, toolchain);
    return toolchain;
}

static bool compile(struct backend_device *base, const struct backend_build *build,
                    const char *folder, struct fault *fault) {
    return ze_compiler_build(((struct ze_device *)base)->compiler, build, folder, fault);
}

static const char *code_file(const struct backend_device *base) {
    return ze_compiler_output(((const struct ze_device *)base)->compiler);
}

static struct backend_buffer *buffer_new(struct backend_device *base, size_t bytes,
                                         struct fault *fault) {
    struct ze_device *device = (struct ze_device *)base;
    ze_device_mem_alloc_desc_t memory = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void *address = NULL;
    if (!ZE_TRY(TRIAL_OUT_OF_MEMORY, fault, zeMemAllocDevice, device->context, &memory,
                bytes ? bytes : 1, BUFFER_ALIGNMENT, device->card->handle, &address))
        return NULL;
    struct ze_buffer *buffer = xcalloc(1, sizeof *buffer);
    *buffer = (struct ze_buffer){{bytes}, address, device->context};
    return &buffer->base;
}

static struct backend_buffer *buffer_view(struct backend_buffer *parent, size_t offset,
                                          size_t bytes, struct fault *fault) {
    (void)fault;
    assert(offset + bytes <= parent->bytes);
    struct ze_buffer *view = xcalloc(1, sizeof *view);
    *view = (struct ze_buffer){{bytes}, ((struct ze_buffer *)parent)->address + offset, NULL};
    return &view->base;
}

static void buffer_free(struct backend_buffer *base) {
    struct ze_buffer *buffer = (struct ze_buffer *)base;
    if (buffer && buffer->owner)
        ze.zeMemFree(buffer->owner, buffer->address);
    free(buffer);
}

const struct backend level_zero_backend = {
    .timing = "level-zero-kernel-timestamps",
    .open = open_device,
    .close = close_device,
    .toolchain = describe_toolchain,
    .compile = compile,
    .code_file = code_file,
    .load = ze_program_load,
    .unload = ze_program_unload,
    .buffer_new = buffer_new,
    .buffer_view = buffer_view,
    .buffer_free = buffer_free,
    .queue_new = ze_queue_new,
    .queue_free = ze_queue_free,
    .write = ze_queue_write,
    .read = ze_queue_read,
    .submit = ze_queue_submit,
    .finish = ze_queue_finish,
    .run = ze_queue_run,
};

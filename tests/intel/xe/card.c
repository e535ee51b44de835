/* A render node, and the ioctls that Intel's driver sends to it. */
#include "tests/intel/xe/xe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <xe_drm.h>

enum {
    MOST_FILES = 4096
};

static int bus_of[MOST_FILES];
static pid_t opener;

int card_open(int bus) {
    int file = fcntl(memory_file(), F_DUPFD_CLOEXEC, 3);
    if (file >= 0 && file < MOST_FILES)
        bus_of[file] = bus;
    opener = getpid();
    return file;
}

bool card_is(int file) {
    return file >= 0 && file < MOST_FILES && bus_of[file];
}

void card_closed(int file) {
    /* A child of vfork shares the table, but not the files. */
    if (card_is(file) && getpid() == opener)
        bus_of[file] = 0;
}

static int change_bindings(const struct drm_xe_vm_bind *request) {
    const struct drm_xe_vm_bind_op *changes =
        request->num_binds == 1 ? &request->bind : (void *)(uintptr_t)request->vector_of_binds;
    for (const struct drm_xe_vm_bind_op *at = changes; at < changes + request->num_binds; at++) {
        if (at->op == DRM_XE_VM_BIND_OP_UNMAP)
            memory_unbind(request->vm_id, at->addr, at->range);
        else if (at->obj || at->op == DRM_XE_VM_BIND_OP_MAP_USERPTR)
            memory_bind(request->vm_id, at->addr, at->range, at->obj, at->obj_offset);
    }
    const struct drm_xe_sync *fences = (void *)(uintptr_t)request->syncs;
    for (uint32_t i = 0; i < request->num_syncs; i++)
        *(volatile uint64_t *)(uintptr_t)fences[i].addr = fences[i].timeline_value;
    return 0;
}

static int submit(const struct drm_xe_exec *request) {
    if (engine_was_reset())
        return ECANCELED;
    struct drm_xe_sync fence = {0};
    if (request->num_syncs)
        fence = *(struct drm_xe_sync *)(uintptr_t)request->syncs;
    engine_submit(request->exec_queue_id, request->address, fence.addr, fence.timeline_value);
    return 0;
}

static int await_fence(const struct drm_xe_wait_user_fence *request) {
    uint64_t wanted = request->value & request->mask, start = engine_nanoseconds();
    for (;; usleep(20)) {
        uint64_t seen = *(volatile uint64_t *)(uintptr_t)request->addr & request->mask;
        const bool holds[] = {
            [DRM_XE_UFENCE_WAIT_OP_EQ] = seen == wanted,
            [DRM_XE_UFENCE_WAIT_OP_NEQ] = seen != wanted,
            [DRM_XE_UFENCE_WAIT_OP_GT] = seen > wanted,
            [DRM_XE_UFENCE_WAIT_OP_GTE] = seen >= wanted,
            [DRM_XE_UFENCE_WAIT_OP_LT] = seen < wanted,
            [DRM_XE_UFENCE_WAIT_OP_LTE] = seen <= wanted,
        };
        if (holds[request->op])
            return 0;
        if (request->exec_queue_id && engine_was_reset())
            return EIO;
        /* A negative timeout is none, and becomes a huge one. */
        if (engine_nanoseconds() - start >= (uint64_t)request->timeout)
            return ETIME;
    }
}

int card_control(int file, unsigned long request, void *argument) {
    static atomic_uint last_space;
    union {
        struct drm_version version;
        struct drm_gem_close close;
        struct drm_xe_gem_create create;
        struct drm_xe_gem_mmap_offset map;
        struct drm_xe_vm_create space;
        struct drm_xe_exec_queue_create queue;
        struct drm_xe_exec_queue_get_property banned;
    } *as = argument;
    switch ((uint32_t)request) {
    case DRM_IOCTL_VERSION:
        memcpy(as->version.name, "xe", sizeof "xe");
        return 0;
    case DRM_IOCTL_XE_DEVICE_QUERY:
        return query_answer(argument);
    case DRM_IOCTL_XE_GEM_CREATE:
        as->create.handle = memory_create(as->create.size);
        return as->create.handle ? 0 : ENOMEM;
    case DRM_IOCTL_XE_GEM_MMAP_OFFSET:
        as->map.offset = memory_offset(as->map.handle);
        return 0;
    case DRM_IOCTL_GEM_CLOSE:
        memory_release(as->close.handle);
        return 0;
    case DRM_IOCTL_XE_VM_CREATE:
        as->space.vm_id = ++last_space;
        return 0;
    case DRM_IOCTL_XE_VM_BIND:
        return change_bindings(argument);
    case DRM_IOCTL_XE_EXEC_QUEUE_CREATE:
        as->queue.exec_queue_id = engine_new(as->queue.vm_id, bus_of[file]);
        return 0;
    case DRM_IOCTL_XE_EXEC_QUEUE_GET_PROPERTY:
        as->banned.value = engine_was_reset();
        return 0;
    case DRM_IOCTL_XE_EXEC:
        return submit(argument);
    case DRM_IOCTL_XE_WAIT_USER_FENCE:
        return await_fence(argument);
    case DRM_IOCTL_XE_VM_DESTROY:
    case DRM_IOCTL_XE_EXEC_QUEUE_DESTROY:
        return 0;
    default:
        return EINVAL;
    }
}

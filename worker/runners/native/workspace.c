#include "worker/runners/native/workspace.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <pthread.h>

/* A queue belongs to one device, so the key needs no device of its own. */
struct slot {
    pthread_t thread;
    const struct backend_queue *queue;
    char *name;
    struct backend_buffer *buffer;
    bool outgrown;
    struct slot *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct slot *slots;

static struct slot *find(const struct backend_queue *queue, const char *name) {
    struct slot *slot = slots;
    while (slot && (slot->outgrown || slot->queue != queue ||
                    !pthread_equal(slot->thread, pthread_self()) || !text_equal(slot->name, name)))
        slot = slot->next;
    return slot;
}

/* Powers of two keep a run of growing calls from allocating every time. */
static size_t capacity_for(size_t bytes) {
    size_t capacity = 256;
    while (capacity < bytes)
        capacity *= 2;
    return capacity;
}

struct backend_buffer *workspace_get(struct backend_queue *queue, const char *name, size_t bytes,
                                     struct fault *fault) {
    pthread_mutex_lock(&lock);
    struct slot *current = find(queue, name);
    struct backend_buffer *buffer = current ? current->buffer : NULL;
    if (!buffer || buffer->bytes < bytes) {
        buffer = queue->device->backend->buffer_new(queue->device, capacity_for(bytes), fault);
        if (buffer) {
            if (current)
                current->outgrown = true;
            struct slot *slot = xcalloc(1, sizeof *slot);
            *slot = (struct slot){pthread_self(), queue, xstrdup(name), buffer, false, slots};
            slots = slot;
        }
    }
    pthread_mutex_unlock(&lock);
    return buffer;
}

static void release(const struct backend_queue *queue, bool all) {
    pthread_mutex_lock(&lock);
    for (struct slot **link = &slots; *link;) {
        struct slot *slot = *link;
        if (slot->queue != queue || !(all || slot->outgrown)) {
            link = &slot->next;
            continue;
        }
        *link = slot->next;
        queue->device->backend->buffer_free(slot->buffer);
        free(slot->name);
        free(slot);
    }
    pthread_mutex_unlock(&lock);
}

void workspace_trim(const struct backend_queue *queue) {
    release(queue, false);
}

void workspace_release(const struct backend_queue *queue) {
    release(queue, true);
}

/* Scratch buffers, such as MoE tile descriptors, that are reused from call to call.
 *
 * Calls in one queue run in order, so they can share a buffer. Calls from two threads or on two
 * queues may overlap, so each thread, device and queue has buffers of its own. */
#pragma once

#include "worker/runners/native/backend.h"

/* The calling thread's buffer of that name on the queue, with at least `bytes` of undefined
 * content. It is replaced only to grow, and the old one lives until `workspace_trim`. */
struct backend_buffer *workspace_get(struct backend_queue *queue, const char *name, size_t bytes,
                                     struct fault *fault);
/* Frees the outgrown buffers of a queue that is idle. */
void workspace_trim(const struct backend_queue *queue);
/* Frees every thread's buffers of a queue that is idle. Call it before the queue is freed. */
void workspace_release(const struct backend_queue *queue);

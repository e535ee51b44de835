/* A stand-in for Linux's xe driver, to be preloaded. Intel's own Level Zero driver then finds a B70
 * for each card under XE_ROOT, and submits real command streams. No kernel's code is executed.
 *
 *   XE_ROOT        a folder that is searched first for paths under /sys and /dev/dri
 *   XE_SMALL_BAR   Resizable BAR is off
 *   XE_HANG=n      a process's n-th launch never ends; with XE_RESET the engine is then reset
 *   XE_LAUNCHES    a file that gets a line for each launch: the card's bus, groups, threads */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    XE_TICKS_A_SECOND = 19200000,
    XE_LAUNCH_MICROSECONDS = 50,
};

/* card.c. `bus` is that of the card whose render node was opened. */
int card_open(int bus);
void card_closed(int file);
bool card_is(int file);
/* Gives 0 or an errno. */
int card_control(int file, unsigned long request, void *argument);

/* memory.c. Objects are parts of one file, which is also the render node, so mmap just works. */
int memory_file(void);
uint32_t memory_create(uint64_t bytes);
void memory_release(uint32_t object);
uint64_t memory_offset(uint32_t object);
/* With object 0, `offset` is an address of this process. */
void memory_bind(uint32_t space, uint64_t address, uint64_t bytes, uint32_t object,
                 uint64_t offset);
void memory_unbind(uint32_t space, uint64_t address, uint64_t bytes);
/* A page fault ends the calling engine. */
void *memory_at(uint32_t space, uint64_t address);

/* engine.c. A queue runs its batches in order, on a thread of its own. */
uint64_t engine_nanoseconds(void);
uint64_t engine_ticks(void);
uint32_t engine_new(uint32_t space, int bus);
/* Writes `value` to `fence`, unless that is 0, once the batch has ended. */
void engine_submit(uint32_t queue, uint64_t batch, uint64_t fence, uint64_t value);
bool engine_was_reset(void);

/* query.c */
struct drm_xe_device_query;
int query_answer(struct drm_xe_device_query *query);

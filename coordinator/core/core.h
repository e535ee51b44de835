/* The coordinator's decisions. Events and a time go in, actions come out; nothing here does I/O.
 * docs/core.md lists the files of this folder from the bottom up.
 *
 * The caller commits the records of all pending actions in one transaction, and only then sends
 * their messages. If that fails, it frees the core and builds a new one from the database. */
#pragma once

#include "coordinator/core/step.h"

struct core;

struct core *core_new(const struct core_settings *settings);
void core_free(struct core *core);
/* Appends to `actions`. */
void core_step(struct core *core, const struct event *event, struct actions *actions);
double core_next_tick(const struct core *core);
size_t core_lease_count(const struct core *core);

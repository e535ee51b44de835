/* The descriptors that one turn of the event loop waits for. */
#pragma once

#include "worker/child/runner.h"

#include <zmq.h>

/* Starts zeroed. The owner frees `items`. */
struct watches {
    zmq_pollitem_t *items;
    size_t count;
};

/* Accepts NULL. */
void watches_add_runner(struct watches *watches, const struct runner *runner);
/* Whether anything happened on the items from `first` up to `end`. */
bool watches_fired(const struct watches *watches, size_t first, size_t end);

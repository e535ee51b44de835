#include "worker/child/watches.h"

#include "common/base/memory.h"

void watches_add_runner(struct watches *watches, const struct runner *runner) {
    if (!runner)
        return;
    struct pollfd own[RUNNER_WATCHES];
    runner_watch(runner, own);
    for (size_t i = 0; i < RUNNER_WATCHES; i++)
        if (own[i].fd >= 0)
            *ARRAY_APPEND(watches->items, watches->count) = (zmq_pollitem_t){
                .fd = own[i].fd, .events = own[i].events == POLLIN ? ZMQ_POLLIN : ZMQ_POLLOUT};
}

bool watches_fired(const struct watches *watches, size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        if (watches->items[i].revents)
            return true;
    return false;
}

/* Shows a campaign's progress on stderr: one live line on a terminal, plain lines elsewhere. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Starts zeroed, apart from `quiet`. */
struct progress {
    bool quiet;
    double shown_at;
    char phase[16];
    char blocked[512];
    double blocked_since;
    bool blocked_shown;
};

/* `status` is one campaign of the `status` operation. */
void progress_show(struct progress *progress, const json_t *status);
void progress_end(const struct progress *progress);

/* Asking the service for a release. */
#pragma once

#include "cli/session.h"
#include "common/release/release.h"

/* A release's number, or 0 for the current one of a device and channel. NULL leaves those to the
 * flags. */
struct release_place {
    int64_t number;
    const char *device, *channel;
};

/* Reads the files that hold or resemble `problems`, which is [{"kernel", "problem"?}] and is taken
 * over; NULL reads them all. Where there is no release yet, the result is zeroed. This program has
 * the layout of each file. */
struct release *fetch_release(struct session *session, struct release_place place, json_t *problems,
                              struct error *error);

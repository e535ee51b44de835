/* --detach: the command goes on in the background, and the terminal learns whether it started. */
#pragma once

#include "cli/options.h"

struct detached;

/* Returns only in the background process, or NULL on failure. The command that the user waits for
 * exits at `detach_finish`, or else as the background process does. */
struct detached *detach_begin(struct error *error);
/* From here on, stderr goes to the campaign's log, also that of the processes that are started. */
MUST_CHECK bool detach_open_log(struct detached *detached, const struct options *options,
                                int64_t campaign, struct error *error);
/* Announces the campaign and leaves the terminal. */
MUST_CHECK bool detach_finish(struct detached *detached, const struct options *options,
                              int64_t campaign, struct error *error);
/* Before `detach_finish`, gives stderr back to the terminal, for the error. Accepts NULL. */
void detach_free(struct detached *detached);
/* Once a campaign has ended: waits for the command, if any, that was detached with it to write its
 * files. */
void detach_await(const struct options *options, int64_t campaign);
/* Tells the user of a campaign that is left running. `log` is NULL in a cluster. */
void detach_announce(const struct options *options, int64_t campaign, const char *log);

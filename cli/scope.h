/* How --device and --channel narrow a command: a list leaves out what belongs elsewhere, and a
 * campaign or release that is named by its number must belong there. */
#pragma once

#include "cli/session.h"

/* Removes the rows whose "device_model" or "channel" is not the one that was given. */
void scope_filter(const struct options *options, json_t *rows);
/* Removes the cards of other models from the answer of "workers", and the workers left with none.
 */
void scope_filter_workers(const struct options *options, json_t *workers);
/* These ask the service only if one of the two flags was given. */
MUST_CHECK bool scope_check_campaign(const struct options *options, struct session *session,
                                     int64_t campaign, struct error *error);
/* For the release of --release, if there is one. */
MUST_CHECK bool scope_check_release(const struct options *options, struct session *session,
                                    struct error *error);
/* This host's cards that --devices and --device allow, in the form of --devices. `*cards` is NULL
 * if neither was given. The caller frees it. */
MUST_CHECK bool scope_local_cards(const struct options *options, char **cards, struct error *error);

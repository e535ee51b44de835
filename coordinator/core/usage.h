/* What work has cost: a campaign's share of the cards, where its time went, and the estimates by
 * which a job's tasks are sized. */
#pragma once

#include "coordinator/core/state.h"

/* Whether they are served by the same cards. */
bool campaigns_compete(const struct campaign *left, const struct campaign *right);
/* Starts a new campaign at the lowest usage of those that it competes with. At zero it would have
 * the cards to itself until it had caught up. */
void usage_admit(const struct core *core, struct campaign *campaign);
/* Adds to the breakdown of its time. Returns the seconds as counted. */
double usage_add_seconds(struct campaign *campaign, const char *part, double seconds);
void usage_count_result(const struct lease *lease, const Wire__Result *result);

/* Running campaigns: taking them up, the time limit and the end. */
#pragma once

#include "coordinator/core/state.h"

/* Drops what the roster no longer lists, and asks for what it newly lists. */
void campaigns_follow_roster(struct core *core, const json_t *roster);
struct job *campaigns_find_job(const struct core *core, int64_t id);
/* Whether they are served by the same cards. */
bool campaigns_compete(const struct campaign *left, const struct campaign *right);

void campaign_add(struct core *core, const json_t *stored);
/* Revokes its leases and frees it. */
void campaign_drop(struct core *core, struct campaign *campaign);
/* Reports progress, and ends and frees the campaign when its work or its time is done. */
void campaign_tick(struct core *core, struct campaign *campaign, const struct event *tick);
/* Adds to the breakdown of its time. Returns the seconds as counted. */
double campaign_add_seconds(struct campaign *campaign, const char *part, double seconds);

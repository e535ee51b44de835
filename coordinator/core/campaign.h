/* Running campaigns: taking them up, the time limit and the end. */
#pragma once

#include "coordinator/core/state.h"

/* Drops what the roster no longer lists, and asks for what it newly lists. */
void campaigns_follow_roster(struct core *core, const struct roster *roster);
void campaign_add(struct core *core, const struct stored_campaign *stored);
/* Revokes its leases and frees it. */
void campaign_drop(struct core *core, struct campaign *campaign);
/* Reports progress, and ends and frees the campaign when its work or its time is done. */
void campaign_tick(struct core *core, struct campaign *campaign, const struct event *event);

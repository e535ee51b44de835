#include "coordinator/core/core.h"

#include "coordinator/core/campaign.h"
#include "coordinator/core/fleet.h"
#include "coordinator/core/phase.h"
#include "coordinator/core/results.h"
#include "coordinator/core/schedule.h"
#include "coordinator/core/survey.h"

#include <math.h>
#include <stdlib.h>

/* Work is handed out as messages arrive. These ticks serve only timeouts and progress. */
static const double BUSY_TICK_SECONDS = 0.25;
static const double IDLE_TICK_SECONDS = 1;

struct core *core_new(const struct core_settings *settings) {
    struct core *core = xcalloc(1, sizeof *core);
    core->settings = *settings;
    core->next_task = settings->first_task;
    core->ticked_at = NAN;
    return core;
}

void core_free(struct core *core) {
    if (!core)
        return;
    struct actions discarded = {0};
    core->actions = &discarded;
    while (core->campaign_count > 0)
        campaign_drop(core, core->campaigns[0]);
    while (core->worker_count > 0)
        fleet_remove(core, core->workers[0], false);
    actions_clear(&discarded);
    free(core->campaigns);
    free(core->workers);
    json_decref(core->drained);
    free(core);
}

static void receive(struct core *core, const struct message *message) {
    const Wire__Envelope *envelope = message->envelope;
    if (envelope->body_case == WIRE__ENVELOPE__BODY_HELLO) {
        fleet_hello(core, message);
        return;
    }
    struct worker *worker = fleet_sender(core, message);
    if (!worker)
        return;
    switch (envelope->body_case) {
    case WIRE__ENVELOPE__BODY_HEARTBEAT:
        fleet_heartbeat(core, worker, envelope->heartbeat);
        break;
    case WIRE__ENVELOPE__BODY_OFFER:
        survey_take_offer(core, worker, envelope->offer);
        break;
    case WIRE__ENVELOPE__BODY_RESULT:
        results_receive(core, worker, envelope);
        break;
    case WIRE__ENVELOPE__BODY_GOODBYE:
        fleet_remove(core, worker, false);
        break;
    default:
        break;
    }
}

static void tick(struct core *core, const struct event *event) {
    double gap = isnan(core->ticked_at) ? 0 : core->now - core->ticked_at;
    core->ticked_at = core->now;
    core->tick_again = false;
    fleet_expire(core);
    schedule(core, gap);
    for (size_t i = core->campaign_count; i-- > 0;)
        campaign_tick(core, core->campaigns[i], event);
    fleet_report(core);
}

void core_step(struct core *core, const struct event *event, struct actions *actions) {
    double gap = event->now - core->now;
    core->now = event->now;
    if (gap > 2 * IDLE_TICK_SECONDS)
        fleet_excuse(core, gap);
    core->actions = actions;
    core->tick_again = true;
    switch (event->kind) {
    case EVENT_TICK:
        tick(core, event);
        break;
    case EVENT_MESSAGE:
        receive(core, event->message);
        break;
    case EVENT_ROSTER:
        campaigns_follow_roster(core, event->roster);
        fleet_drain(core, event->roster);
        break;
    case EVENT_CAMPAIGN:
        campaign_add(core, event->campaign);
        break;
    case EVENT_HISTORY:
        phase_resume(core, event->history);
        break;
    case EVENT_STOP:
        core->stopping = true;
        break;
    }
    core->actions = NULL;
}

double core_next_tick(const struct core *core) {
    if (core->tick_again || isnan(core->ticked_at))
        return core->now;
    return core->ticked_at + (core->campaign_count > 0 ? BUSY_TICK_SECONDS : IDLE_TICK_SECONDS);
}

size_t core_lease_count(const struct core *core) {
    return core->lease_count;
}

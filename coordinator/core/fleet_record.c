#include "coordinator/core/fleet_record.h"

#include "coordinator/core/actions.h"

#include <math.h>
#include <stdlib.h>

static struct card_record card_record(struct core *core, struct card *card, bool gone) {
    double seconds = fmax(core->now - card->worker->stored_at, 1);
    struct card_record record = {.uuid = act_text(core, card->uuid),
                                 .backend = act_text(core, card->backend),
                                 .device_model = act_text(core, card->model),
                                 .device_name = act_text(core, card->name),
                                 .driver = act_text(core, card->driver),
                                 .simulated = card->simulated,
                                 .state = gone ? "offline" : act_message(core, card->state),
                                 .reason = act_message(core, card->reason),
                                 .throttle = act_message(core, card->throttle),
                                 .clock_mhz = card->clock_mhz,
                                 .temperature_c = card->temperature_c,
                                 .power_w = card->power_w,
                                 .trials_per_second = gone ? 0 : card->recent_trials / seconds};
    record.toolchain = card->toolchain ? act_json(core, card->toolchain) : NULL;
    if (!gone && card->ready && card->slowdown > 0) {
        record.state = "slow";
        record.reason = arena_keep(&core->actions->memory,
                                   xasprintf("%.0f%% slower than its peers on the same configs",
                                             100 * (card->slowdown - 1)),
                                   free);
    }
    card->recent_trials = 0;
    return record;
}

void fleet_record(struct core *core, struct worker *worker, bool gone) {
    const char *state = worker->draining || worker->drain_requested ? "draining" : "active";
    struct worker_record record = {
        .id = act_text(core, worker->id),
        .host = act_text(core, worker->host),
        .pool = act_text(core, worker->pool),
        .key_name = act_message(core, worker->key_name),
        .software = act_text(core, worker->software),
        .state = gone ? "gone" : state,
        .compile_slots = worker->compile_slots,
        .cards = arena_array(&core->actions->memory, worker->card_count, sizeof *record.cards),
        .card_count = worker->card_count};
    for (size_t i = 0; i < worker->card_count; i++)
        record.cards[i] = card_record(core, &worker->cards[i], gone);
    act(core, (struct action){ACTION_WORKER, .worker = record});
    worker->changed = false;
    worker->stored_at = core->now;
}

#include "tests/scheduling/world.h"

#include "common/base/json.h"

static struct offer offer_of(struct world *world, const struct sim_campaign *campaign,
                             const struct cell_outcome *outcome) {
    const struct winner *held = &world->channel[outcome->cell_id - 1];
    return (struct offer){
        .offered = {.decision = ++world->decisions,
                    .task = outcome->task_id,
                    .config = 1 + (int64_t)g_str_hash(outcome->config->text),
                    .environment = 1 + json_get_int(campaign->job.environment, "driver", 0),
                    .time_us = outcome->time_us,
                    .complete = outcome->complete,
                    .checks = outcome->checks},
        .overtaken = world->published_at > campaign->submit_at,
        .held = *held,
        .held_in_file = held->config != 0,
    };
}

void channel_publish(struct world *world, const struct sim_campaign *campaign) {
    bool changed = false;
    REQUIRE(world, campaign->job.cell_count <= SIM_MAX_CELLS);
    for (size_t i = 0; i < campaign->job.cell_count; i++) {
        const struct cell_outcome *outcome = &campaign->outcomes[i];
        if (!outcome->config)
            continue;
        struct offer offer = offer_of(world, campaign, outcome);
        struct winner before = offer.held, *entry = &world->channel[i];
        if (offer_is_taken(&offer)) {
            *entry = offer.offered;
            changed = true;
        }
        REQUIRE(world, entry->config && entry->environment == offer.offered.environment);
        /* Of two campaigns that ran side by side, the one that ends last undoes no gain. */
        if (offer.overtaken && before.environment == entry->environment &&
            before.config != entry->config)
            REQUIRE(world, entry->time_us < before.time_us);
        if (entry->config == offer.offered.config)
            REQUIRE(world, (entry->checks & outcome->checks) == outcome->checks);
        offer.held = *entry;
        offer.held_in_file = true;
        REQUIRE(world, !offer_is_taken(&offer));
    }
    if (changed)
        world->published_at = world->now;
}

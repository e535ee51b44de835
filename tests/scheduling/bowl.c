/* Times form a bowl over two parameters, whose bottom moves with the batch size. */
#include "tests/scheduling/world.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/core/actions.h"

#include <math.h>
#include <stdlib.h>

enum {
    ROWS = 6,
    LARGE_BATCH = 128,
};

static const double NOISE = 0.002;
static const int batches[] = {1, 16, 256};
static const char manifest[] =
    "{\"manifest_version\": 1, \"name\": \"bowl\", \"runner\": \"triton\","
    " \"source\": \"kernel.json\", \"problem\": {\"N\": null}, \"shape\": [\"N\"],"
    " \"parameters\": {\"rows\": [1, 2, 3, 4, 5, 6], \"warps\": [1, 2, 3, 4]},"
    " \"default\": {\"rows\": 4, \"warps\": 2}}";

static int config_number(const json_t *config) {
    return (int)(json_get_int(config, "rows", 0) - 1 +
                 ROWS * (json_get_int(config, "warps", 0) - 1));
}

static double true_us(int config, int64_t batch) {
    int row = config % ROWS, warp = config / ROWS;
    double off = row - log2((double)batch) / 2;
    return (10 + (double)batch) * (1 + 0.06 * off * off + 0.04 * (warp - 2) * (warp - 2));
}

static bool is_wrong(const struct world *world, int config, int64_t batch) {
    return config == world->wrong || (config == world->wrong_when_large && batch >= LARGE_BATCH);
}

struct config *bowl_config(struct world *world, int number) {
    json_t *values = json_pack("{si si}", "rows", number % ROWS + 1, "warps", number / ROWS + 1);
    struct config *config = config_keep(&world->memory, config_new(values));
    config_unref(config);
    json_decref(values);
    return config;
}

/* Every other entry was published with a time that it no longer reaches. */
static struct released_entry released_entry(struct world *world, const struct stored_cell *cell) {
    int config = (int)rng_below(&world->rng, BOWL_CONFIGS);
    double time_us = true_us(config, cell->batch) * (cell->id % 2 ? 1 : 0.5);
    return (struct released_entry){cell->problem_id,           cell->batch, cell->id,
                                   bowl_config(world, config), time_us,     time_us};
}

struct sim_campaign *bowl_submit(struct world *world, size_t problems, struct sim_request request) {
    struct arena *memory = &world->memory;
    struct stored_job job = {.built_in = true,
                             .files =
                                 arena_json(memory, json_pack("{ss}", "kernel.json", manifest)),
                             .space = arena_json(memory, json_object()),
                             .cell_count = problems * ARRAY_LENGTH(batches)};
    job.cells = arena_array(memory, job.cell_count, sizeof *job.cells);
    struct sim_campaign *campaign = archive_submit(world, request, job);
    for (size_t i = 0; i < job.cell_count; i++) {
        int problem = i / ARRAY_LENGTH(batches) + 1, batch = batches[i % ARRAY_LENGTH(batches)];
        job.cells[i] = (struct stored_cell){i + 1, batch, problem};
        if (batch == batches[0])
            job.cells[i].problem = arena_json(memory, json_pack("{si}", "N", problem));
        if (request.recheck)
            *ARRAY_APPEND(campaign->entries, campaign->entry_count) =
                released_entry(world, &job.cells[i]);
    }
    return campaign;
}

static char *specialisation(int64_t batch) {
    return batch == 1 ? "one" : "many";
}

static char *environment(const struct host *host) {
    return xasprintf("{\"backend\": \"cpu\", \"device_model\": \"Simulated card\","
                     " \"device_name\": \"Simulated card\", \"driver\": \"%u\"}",
                     host->driver + host->upgraded);
}

void bowl_offer(struct world *world, size_t host, const Wire__Survey *survey) {
    Wire__CellPlan *plans = xcalloc(survey->n_cells, sizeof *plans);
    Wire__Offer offer = WIRE__OFFER__INIT;
    offer.job = survey->job;
    offer.card = survey->card;
    offer.environment_json = environment(&world->hosts[host]);
    for (size_t i = 0; i < survey->n_cells; i++) {
        wire__cell_plan__init(&plans[i]);
        plans[i].specialisation = specialisation(survey->cells[i]->batch);
        plans[i].binaries = 1;
        *ARRAY_APPEND(offer.plans, offer.n_plans) = &plans[i];
    }
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_OFFER;
    envelope.offer = &offer;
    world_send(world, host, true, &envelope);
    free(offer.environment_json);
    free(offer.plans);
    free(plans);
}

static void measure(struct world *world, struct host *host, struct work *work,
                    const Wire__Order *order, Wire__Trial *trial) {
    const Wire__Task *task = work->message.envelope->task;
    json_t *values = json_loads(task->configs_json[order->config], 0, NULL);
    int config = config_number(values);
    json_decref(values);
    int64_t batch = task->cells[order->cell]->batch;
    double compile_seconds = world->compile_seconds * (config == world->slow_to_compile ? 1000 : 1);
    double *binary = &host->compiled[config][batch == 1];
    work->ready_at = fmax(work->ready_at, host_compile(host, binary, world->now, compile_seconds));
    work->seconds += world->trial_seconds;
    work->poisonous |= config == world->poisonous;
    trial->has_compile_seconds = true;
    trial->compile_seconds = compile_seconds;
    bool wrong = is_wrong(world, config, batch);
    bool caught = order->check && (wrong || (config == world->racing && world_chance(world, 0.33)));
    trial->status = config == world->uncompilable ? "compile_error"
                    : config == world->crashing   ? "crash"
                    : caught                      ? "wrong"
                                                  : "ok";
    if (!text_equal(trial->status, "ok"))
        return;
    double time_us = true_us(config, batch) * (wrong || config == world->racing ? 0.1 : 1) *
                     (1 + host->driver) * (work->card == 0 ? 1 + host->slowdown : 1);
    if (config == world->absurd && host->old)
        time_us = 1e-5;
    trial->has_error = order->check;
    trial->has_checks = !host->old;
    trial->checks = order->check ? CHECKS_CURRENT : CHECK_SPEED;
    for (unsigned i = 0; i < order->samples; i++)
        *ARRAY_APPEND(trial->samples_us, trial->n_samples_us) =
            time_us * (1 + NOISE * rng_normal(&world->rng));
}

void bowl_run(struct world *world, struct host *host, struct work *work) {
    const Wire__Task *task = work->message.envelope->task;
    Wire__Trial *trials = xcalloc(task->n_orders, sizeof *trials);
    Wire__Result result = WIRE__RESULT__INIT;
    result.task = task->id;
    for (size_t i = 0; i < task->n_orders; i++) {
        wire__trial__init(&trials[i]);
        trials[i].status = "unsupported";
        if (task->orders[i]->has_config)
            measure(world, host, work, task->orders[i], &trials[i]);
        *ARRAY_APPEND(result.trials, result.n_trials) = &trials[i];
    }
    if (host->upgraded) {
        result.n_trials = 0;
        result.returned = "its environment has changed";
        result.environment_json = environment(host);
    }
    Wire__Result__SecondsEntry timing = WIRE__RESULT__SECONDS_ENTRY__INIT, *seconds = &timing;
    timing.key = "timing";
    timing.has_value = true;
    timing.value = work->seconds;
    result.seconds = &seconds;
    result.n_seconds = 1;
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_RESULT;
    envelope.result = &result;
    work->result = envelope_copy(&envelope);
    for (size_t i = 0; i < task->n_orders; i++)
        free(trials[i].samples_us);
    free(result.environment_json);
    free(result.trials);
    free(trials);
}

double bowl_verify(const struct world *world, const struct sim_campaign *campaign) {
    size_t cells = campaign->job.cell_count;
    REQUIRE(world, text_equal(campaign->state, "done"));
    double log_regret = 0;
    for (size_t i = 0; i < cells; i++) {
        REQUIRE(world, campaign->outcomes[i].config);
        int64_t batch = campaign->job.cells[i].batch;
        int winner = config_number(campaign->outcomes[i].config->values);
        REQUIRE(world, winner >= 0 && !is_wrong(world, winner, batch));
        REQUIRE(world, winner != world->crashing && winner != world->poisonous);
        REQUIRE(world, winner != world->uncompilable && campaign->outcomes[i].time_us > 1e-3);
        REQUIRE(world, !archive_bars(campaign, campaign->outcomes[i].config));
        REQUIRE(world, winner == world->racing ||
                           true_us(winner, batch) <= 1.03 * true_us(BOWL_DEFAULT, batch));
        double best_us = INFINITY;
        for (int config = 0; config < BOWL_CONFIGS; config++)
            best_us = fmin(best_us, true_us(config, batch));
        log_regret += log(true_us(winner, batch) / best_us);
    }
    return exp(log_regret / (double)cells);
}

#include "coordinator/server/store.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "coordinator/release/publish.h"
#include "db/catalog.h"
#include "db/fleet.h"
#include "db/jobs.h"
#include "db/queue.h"
#include "db/roster.h"
#include "db/trials.h"
#include "db/wrong_configs.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_CACHED_CONFIGS = 100000
};

/* The records of one transaction, by statement. */
struct batch {
    struct task_record *grants, *ends;
    struct cell_outcome *outcomes;
    struct wrong_config *wrongs;
    size_t grant_count, end_count, outcome_count, wrong_count;
    struct text trials;
};

bool store_check(const struct store *store, struct error *error) {
    return db_generation(store->db) == store->generation ||
           error_set(error, ERROR_UNAVAILABLE, "the connection to the database was broken");
}

static bool begin(struct store *store, struct error *error) {
    return db_begin(store->db, error) &&
           (store_check(store, error) || db_end(store->db, false, error));
}

bool store_reset(struct store *store, int64_t *next_task, struct error *error) {
    return begin(store, error) &&
           db_end(store->db, db_queue_reset(store->db, next_task, error), error);
}

/* NULL gives 0. */
static bool find_config(struct store *store, const struct config *config, int64_t *id,
                        struct error *error) {
    *id = config ? GPOINTER_TO_INT(g_hash_table_lookup(store->config_ids, config->text)) : 0;
    if (*id || !config)
        return true;
    if (!db_intern_config(store->db, config->values, id, error))
        return false;
    if (g_hash_table_size(store->config_ids) >= MAX_CACHED_CONFIGS)
        g_hash_table_remove_all(store->config_ids);
    g_hash_table_insert(store->config_ids, xstrdup(config->text), GINT_TO_POINTER(*id));
    return true;
}

#define FIGURE(message, field) ((message)->has_##field ? (double)(message)->field : NAN)

static void read_figures(struct trial_row *row, const Wire__Trial *trial) {
    static const Wire__Health unknown = WIRE__HEALTH__INIT;
    const Wire__Health *health = trial->health ? trial->health : &unknown;
    row->message = trial->message;
    row->checks = FIGURE(trial, checks);
    row->reference = trial->reference;
    row->disturbed = trial->disturbed;
    row->samples_us = trial->samples_us;
    row->sample_count = trial->n_samples_us;
    row->eager_us = FIGURE(trial, eager_us);
    row->error = FIGURE(trial, error);
    row->compile_seconds = FIGURE(trial, compile_seconds);
    row->registers = FIGURE(trial, registers);
    row->spill_bytes = FIGURE(trial, spill_bytes);
    row->local_bytes = FIGURE(trial, local_bytes);
    row->throttle = health->throttle;
    row->clock_mhz = FIGURE(health, clock_mhz);
    row->temperature_c = FIGURE(health, temperature_c);
    row->power_w = FIGURE(health, power_w);
    row->other_processes = FIGURE(health, other_processes);
}

static bool add_trials(struct store *store, struct batch *batch, const struct lease_end *end,
                       struct error *error) {
    struct trial_row row = {.task = end->task.id,
                            .job = end->task.job,
                            .environment = end->task.environment,
                            .final = end->task.final};
    const Wire__Result *result = end->result;
    for (size_t i = 0; i < result->n_trials; i++) {
        const struct trial_subject *subject = &end->subjects[i];
        if (subject->of_stock)
            continue;
        if (!find_config(store, subject->config, &row.config, error))
            return false;
        row.ordinal = (int64_t)i;
        row.cell = subject->cell;
        row.batch = subject->batch;
        row.status = subject->status;
        read_figures(&row, result->trials[i]);
        db_trials_add(&batch->trials, &row);
    }
    return true;
}

static bool take(struct store *store, struct batch *batch, const struct action *action,
                 struct error *error) {
    switch (action->kind) {
    case ACTION_WORKER:
        return db_fleet_store(store->db, &action->worker, error);
    case ACTION_LEASE:
        *ARRAY_APPEND(batch->grants, batch->grant_count) = action->lease;
        return true;
    case ACTION_LEASE_END:
        *ARRAY_APPEND(batch->ends, batch->end_count) = action->lease_end.task;
        return !action->lease_end.result || add_trials(store, batch, &action->lease_end, error);
    case ACTION_WRONG:
        *ARRAY_APPEND(batch->wrongs, batch->wrong_count) = action->wrong;
        return true;
    case ACTION_OUTCOME:
        *ARRAY_APPEND(batch->outcomes, batch->outcome_count) = action->outcome;
        return true;
    case ACTION_PROGRESS:
        return db_roster_progress(store->db, &action->progress, error);
    default:
        return true;
    }
}

/* Once for each run of one job's records. A wrong trial may come before its cell's winner or after.
 */
static bool confirm_wrongs(struct store *store, const struct actions *actions,
                           struct error *error) {
    int64_t last = 0;
    for (const struct action *action = actions->items; action < actions->items + actions->count;
         action++) {
        int64_t job = action->kind == ACTION_WRONG     ? action->wrong.job_id
                      : action->kind == ACTION_OUTCOME ? action->outcome.job_id
                                                       : last;
        if (job != last && !db_wrong_confirm(store->db, job, error))
            return false;
        last = job;
    }
    return true;
}

static bool write_batch(struct store *store, const struct actions *actions, struct error *error) {
    struct batch batch = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < actions->count; i++)
        ok = take(store, &batch, &actions->items[i], error);
    ok = ok && db_tasks_grant(store->db, batch.grants, batch.grant_count, error) &&
         db_trials_write(store->db, &batch.trials, error) &&
         db_tasks_end(store->db, batch.ends, batch.end_count, error) &&
         db_wrong_add(store->db, batch.wrongs, batch.wrong_count, error) &&
         db_job_outcomes(store->db, batch.outcomes, batch.outcome_count, error) &&
         confirm_wrongs(store, actions, error);
    free(batch.wrongs);
    free(batch.outcomes);
    free(batch.ends);
    free(batch.grants);
    text_free(&batch.trials);
    return ok;
}

static bool has_records(const struct actions *actions) {
    for (size_t i = 0; i < actions->count; i++)
        if (actions->items[i].kind >= ACTION_WORKER && actions->items[i].kind <= ACTION_PROGRESS)
            return true;
    return false;
}

bool store_commit(struct store *store, struct actions *actions, struct error *error) {
    if (has_records(actions) &&
        !(begin(store, error) && db_end(store->db, write_batch(store, actions, error), error)))
        return false;
    for (size_t i = 0; i < actions->count; i++) {
        if (actions->items[i].kind != ACTION_SEND || !actions->items[i].send.ask_if_stored)
            continue;
        Wire__Ack *ack = actions->items[i].send.envelope->ack;
        bool done;
        if (!db_task_is_done(store->db, (int64_t)ack->task, &done, error))
            return false;
        ack->stored = done;
    }
    return store_check(store, error);
}

/* Ends the campaign with the fault in `error` as its message. */
static bool fail_campaign(struct store *store, int64_t campaign, struct error *error) {
    if (error->kind == ERROR_UNAVAILABLE)
        return false;
    struct error fault = *error;
    log_error("campaign %lld failed: %s", (long long)campaign, fault.message);
    text_scrub(fault.message, true);
    struct campaign_end end = {campaign, -1, "failed", fault.message};
    bool ended;
    return begin(store, error) &&
           db_end(store->db, db_roster_finish(store->db, &end, &ended, error), error);
}

bool store_finish(struct store *store, const struct campaign_end *end, struct error *error) {
    if (!begin(store, error))
        return false;
    bool ended, failed = text_equal(end->state, "failed");
    bool ok = db_roster_finish(store->db, end, &ended, error) &&
              (!ended || failed || release_conclude(store->db, end->campaign, error));
    return db_end(store->db, ok, error) || fail_campaign(store, end->campaign, error);
}

bool store_bind(struct store *store, const struct job_binding *binding, struct arena *arena,
                struct job_history *history, struct error *error) {
    if (!begin(store, error))
        return false;
    bool ok = db_job_bind(store->db, binding, error) &&
              db_job_history(store->db, binding->job, arena, history, error);
    if (db_end(store->db, ok, error))
        return true;
    *history = (struct job_history){0};
    return fail_campaign(store, binding->campaign, error);
}

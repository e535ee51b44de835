#include "coordinator/server/store.h"

#include "common/base/json.h"
#include "common/base/log.h"
#include "coordinator/release/publish.h"
#include "db/catalog.h"
#include "db/fleet.h"
#include "db/jobs.h"
#include "db/queue.h"

#include <math.h>

enum {
    MAX_CACHED_CONFIGS = 100000
};

/* The records of one transaction, by statement. */
struct batch {
    json_t *grants, *ends;
    json_t *outcomes; /* the last of each job and cell */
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
static bool find_config(struct store *store, const json_t *text, int64_t *id, struct error *error) {
    const char *key = json_string_value(text);
    *id = key ? json_get_int(store->config_ids, key, 0) : 0;
    if (*id || !key)
        return true;
    json_t *config = json_parse(key, json_string_length(text), error);
    bool ok = config && db_intern_config(store->db, config, id, error);
    if (json_object_size(store->config_ids) >= MAX_CACHED_CONFIGS)
        json_object_clear(store->config_ids);
    if (ok)
        json_object_set_new(store->config_ids, key, json_integer(*id));
    json_decref(config);
    return ok;
}

#define FIGURE(message, field) ((message)->has_##field ? (double)(message)->field : NAN)

static void read_figures(struct trial_row *row, const Wire__Trial *trial) {
    static const Wire__Health unknown = WIRE__HEALTH__INIT;
    const Wire__Health *health = trial->health ? trial->health : &unknown;
    row->message = trial->message;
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

static bool add_trials(struct store *store, struct batch *batch, const struct action *end,
                       struct error *error) {
    struct trial_row row = {.task = json_get_int(end->record, "task", 0),
                            .job = json_get_int(end->record, "job", 0),
                            .environment = json_get_int(end->record, "environment", 0),
                            .final = json_get_bool(end->record, "final")};
    const Wire__Result *result = end->envelope->result;
    for (size_t i = 0; i < result->n_trials; i++) {
        const struct trial_subject *subject = &end->subjects[i];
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

static bool add_outcome(struct store *store, struct batch *batch, json_t *record,
                        struct error *error) {
    json_t *decision = json_object_get(record, "decision");
    int64_t winner, fallback;
    if (!find_config(store, json_object_get(decision, "config"), &winner, error) ||
        !find_config(store, json_object_get(decision, "default_config"), &fallback, error))
        return false;
    json_object_set(decision, "task_id", json_object_get(decision, "task"));
    json_object_set_new(decision, "config_id", json_integer(winner));
    json_object_set_new(decision, "default_config_id", fallback ? json_integer(fallback) : NULL);
    const int64_t key[] = {json_get_int(record, "job", 0), json_get_int(record, "cell", 0)};
    json_object_setn_nocheck(batch->outcomes, (const char *)key, sizeof key, record);
    return true;
}

static bool take(struct store *store, struct batch *batch, const struct action *action,
                 struct error *error) {
    switch (action->kind) {
    case ACTION_WORKER:
        return db_fleet_store(store->db, action->record, error);
    case ACTION_LEASE:
        json_array_append(batch->grants, action->record);
        return true;
    case ACTION_LEASE_END:
        json_array_append(batch->ends, action->record);
        return !action->envelope || add_trials(store, batch, action, error);
    case ACTION_OUTCOME:
        return add_outcome(store, batch, action->record, error);
    case ACTION_PROGRESS:
        return db_queue_progress(store->db, action->record, error);
    default:
        return true;
    }
}

static bool write_batch(struct store *store, const struct actions *actions, struct error *error) {
    struct batch batch = {json_array(), json_array(), json_object()};
    bool ok = true;
    for (size_t i = 0; ok && i < actions->count; i++)
        ok = take(store, &batch, &actions->items[i], error);
    json_t *outcomes = json_array(), *outcome;
    const char *key;
    json_object_foreach (batch.outcomes, key, outcome)
        json_array_append(outcomes, outcome);
    ok = ok && db_leases_grant(store->db, batch.grants, error) &&
         db_leases_end(store->db, batch.ends, error) &&
         db_trials_write(store->db, &batch.trials, error) &&
         db_job_outcomes(store->db, outcomes, error);
    json_decref(outcomes);
    json_decref(batch.outcomes);
    json_decref(batch.ends);
    json_decref(batch.grants);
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
        if (actions->items[i].kind != ACTION_ACK_IF_STORED)
            continue;
        Wire__Ack *ack = actions->items[i].envelope->ack;
        bool done;
        if (!db_task_is_done(store->db, (int64_t)ack->task, &done, error))
            return false;
        ack->stored = done;
    }
    return store_check(store, error);
}

/* `error` holds the fault. */
static bool fail_campaign(struct store *store, const json_t *record, struct error *error) {
    if (error->kind == ERROR_UNAVAILABLE)
        return false;
    json_int_t campaign = json_get_int(record, "campaign", 0);
    log_error("campaign %lld failed: %s", (long long)campaign, error->message);
    json_t *failure = json_pack("{sI ss so}", "campaign", campaign, "state", "failed", "message",
                                json_text(error->message));
    bool ended;
    bool ok = begin(store, error) &&
              db_end(store->db, db_queue_finish(store->db, failure, &ended, error), error);
    json_decref(failure);
    return ok;
}

bool store_finish(struct store *store, const json_t *record, struct error *error) {
    if (!begin(store, error))
        return false;
    bool ended, failed = text_equal(json_get_string(record, "state", NULL), "failed");
    int64_t release;
    bool ok = db_queue_finish(store->db, record, &ended, error) &&
              (!ended || failed ||
               release_publish(store->db, json_get_int(record, "campaign", 0), &release, error));
    return db_end(store->db, ok, error) || fail_campaign(store, record, error);
}

bool store_bind(struct store *store, const json_t *record, json_t **history,
                struct past_trials *past, struct error *error) {
    *history = NULL;
    if (!begin(store, error))
        return false;
    int64_t job = json_get_int(record, "job", 0);
    bool ok = db_job_bind(store->db, record, error) &&
              db_trials_read(store->db, job, past, error) &&
              (*history = db_job_history(store->db, job, error));
    if (db_end(store->db, ok, error)) {
        json_object_set(*history, "configs", past->configs);
        return true;
    }
    json_decref(*history);
    *history = NULL;
    return fail_campaign(store, record, error);
}

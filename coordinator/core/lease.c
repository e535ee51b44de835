#include "coordinator/core/lease.h"

#include "common/base/stats.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/job.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum {
    SUSPECT_AFTER_LOSSES = 2,
    MAX_LOSSES_ALONE = 3,
};

static const double SHORTEST_SAMPLE_US = 1e-6, LONGEST_SAMPLE_US = 1e12;

enum trial_status order_status(const struct order *order, const Wire__Trial *trial) {
    enum trial_status status;
    if (!trial_status_parse(trial->status, &status))
        return TRIAL_CRASH;
    if (status != TRIAL_OK)
        return status;
    if (trial->n_samples_us == 0 || (order->check && !trial->has_error))
        return TRIAL_CRASH;
    for (size_t i = 0; i < trial->n_samples_us; i++)
        if (trial->samples_us[i] < SHORTEST_SAMPLE_US || trial->samples_us[i] > LONGEST_SAMPLE_US)
            return TRIAL_CRASH;
    return TRIAL_OK;
}

double order_time(struct core *core, const struct order *order, const Wire__Trial *trial,
                  const char **note) {
    enum trial_status status = order_status(order, trial);
    if (status == TRIAL_OK)
        return stats_median(trial->samples_us, trial->n_samples_us);
    if (status == TRIAL_UNSUPPORTED && trial->message) {
        *note = act_message(core, trial->message);
    } else {
        char *text = xasprintf("%s%s%s", trial_status_name(status), trial->message ? ": " : "",
                               trial->message ? trial->message : "");
        *note = act_message(core, text);
        free(text);
    }
    return 0;
}

bool losses_suspect(const struct losses *losses) {
    return losses->shared >= SUSPECT_AFTER_LOSSES;
}

bool losses_exhausted(const struct losses *losses) {
    return losses->alone >= MAX_LOSSES_ALONE;
}

void losses_add(struct losses *losses, const struct lease *lease) {
    if (lease->alone)
        losses->alone++;
    else
        losses->shared++;
}

struct lease *lease_new(struct job *job, struct card *card, enum lease_kind kind) {
    struct lease *lease = xcalloc(1, sizeof *lease);
    lease->job = job;
    lease->card = card;
    lease->kind = kind;
    return lease;
}

void lease_add_order(struct lease *lease, struct order order) {
    *ARRAY_APPEND(lease->orders, lease->order_count) = order;
}

struct config *order_config(const struct order *order) {
    if (order->probe)
        return order->probe->config;
    return order->candidate ? order->candidate->config : NULL;
}

static uint32_t config_index(Wire__Task *task, const struct config *config) {
    for (size_t i = 0; i < task->n_configs_json; i++)
        if (task->configs_json[i] == config->text)
            return i;
    task->configs_json[task->n_configs_json] = config->text;
    return task->n_configs_json++;
}

static void write_order(Wire__Task *task, Wire__Order *wire, const struct order *order) {
    wire__order__init(wire);
    wire->cell = task->n_cells - 1;
    wire->has_config = order_config(order) != NULL;
    if (wire->has_config)
        wire->config = config_index(task, order_config(order));
    wire->baseline = (char *)order->baseline;
    wire->samples = order->race.samples;
    wire->cutoff_us = order->race.cutoff_us;
    wire->has_cutoff_us = wire->cutoff_us > 0;
    wire->abandon_us = order->race.abandon_us;
    wire->has_abandon_us = wire->abandon_us > 0;
    wire->has_check = wire->check = order->check;
    wire->has_eager = wire->eager = order->eager;
    task->orders[task->n_orders++] = wire;
}

static void send_task(struct core *core, const struct lease *lease) {
    const struct job *job = lease->job;
    size_t count = lease->order_count;
    Wire__Cell *cells = xcalloc(count, sizeof *cells);
    Wire__Order *orders = xcalloc(count, sizeof *orders);
    Wire__Task task = WIRE__TASK__INIT;
    task.id = lease->id;
    task.job = job->id;
    task.card = (char *)lease->card->uuid;
    task.final = lease->kind == LEASE_FINAL;
    /* One seed for the whole campaign lets a runner keep a cell's inputs and reference. */
    task.seed = job->campaign->request.seed;
    task.serve_flags = job->campaign->serve_flags;
    task.n_serve_flags = job->campaign->serve_flag_count;
    if (lease->kind == LEASE_EXPLORE) {
        task.compile_limit_seconds = search_compile_limit_seconds(job->search);
        task.has_compile_limit_seconds = task.compile_limit_seconds > 0;
    }
    task.cells = xcalloc(count, sizeof *task.cells);
    task.configs_json = xcalloc(count, sizeof *task.configs_json);
    task.orders = xcalloc(count, sizeof *task.orders);
    for (size_t i = 0; i < count; i++) {
        const struct order *order = &lease->orders[i];
        if (i == 0 || order->cell != order[-1].cell || order->batch != order[-1].batch) {
            Wire__Cell *cell = task.cells[task.n_cells++] = &cells[i];
            wire__cell__init(cell);
            cell->problem_json = (char *)job_problem_text(job, order->cell, lease->card->worker);
            cell->batch = order->batch;
        }
        write_order(&task, &orders[i], order);
    }
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_TASK;
    envelope.task = &task;
    act_send(core, &lease->card->worker->peer, &envelope);
    free(task.orders);
    free(task.configs_json);
    free(task.cells);
    free(orders);
    free(cells);
}

static struct task_record task_record(struct core *core, const struct lease *lease,
                                      const char *state) {
    return (struct task_record){.id = (int64_t)lease->id,
                                .job = lease->job->id,
                                .environment = lease->job->environment_id,
                                .host = act_text(core, lease->card->worker->host),
                                .uuid = act_text(core, lease->card->uuid),
                                .state = state,
                                .final = lease->kind == LEASE_FINAL,
                                .calibration = lease->kind == LEASE_CALIBRATION};
}

void lease_grant(struct core *core, struct lease *lease) {
    assert(lease->order_count > 0);
    struct card *card = lease->card;
    struct job *job = lease->job;
    lease->id = core->next_task++;
    lease->renewed_at = core->now;
    *ARRAY_APPEND(card->leases, card->lease_count) = lease;
    card->queued_seconds += lease->seconds;
    core->lease_count++;
    job->granted_seconds += lease->seconds;
    double compiling = lease->new_binaries * job->compile_seconds / card->worker->compile_slots;
    job->campaign->usage += fmax(lease->seconds, compiling) / job->campaign->priority;
    act(core, (struct action){ACTION_LEASE, .lease = task_record(core, lease, "leased")});
    send_task(core, lease);
}

struct lease *lease_find(const struct worker *worker, uint64_t id) {
    for (size_t i = 0; i < worker->card_count; i++)
        for (size_t k = 0; k < worker->cards[i].lease_count; k++)
            if (worker->cards[i].leases[k]->id == id)
                return worker->cards[i].leases[k];
    return NULL;
}

static void record_end(struct core *core, struct lease *lease, enum lease_ending ending) {
    static const char *const states[] = {[LEASE_DONE] = "done",
                                         [LEASE_RETURNED] = "returned",
                                         [LEASE_REVOKED] = "expired",
                                         [LEASE_LOST] = "expired"};
    struct lease_end end = {task_record(core, lease, states[ending])};
    if (ending == LEASE_DONE) {
        struct arena *memory = &core->actions->memory;
        struct trial_subject *subjects = arena_array(memory, lease->order_count, sizeof *subjects);
        end.result = lease->result->result;
        end.subjects = subjects;
        arena_keep(memory, g_steal_pointer(&lease->result), envelope_free);
        for (size_t i = 0; i < lease->order_count; i++) {
            const struct order *order = &lease->orders[i];
            subjects[i] = (struct trial_subject){lease->job->cells[order->cell].id, order->batch,
                                                 act_config(core, order_config(order)),
                                                 order_status(order, end.result->trials[i]),
                                                 order->baseline != NULL};
        }
    }
    act(core, (struct action){ACTION_LEASE_END, .lease_end = end});
}

void lease_close(struct core *core, struct lease *lease, enum lease_ending ending) {
    struct card *card = lease->card;
    record_end(core, lease, ending);
    if (ending == LEASE_REVOKED)
        *ARRAY_APPEND(card->worker->revoked, card->worker->revoked_count) = lease->id;
    size_t index = 0;
    while (card->leases[index] != lease)
        index++;
    ARRAY_REMOVE(card->leases, card->lease_count, index);
    card->queued_seconds = card->lease_count > 0 ? card->queued_seconds - lease->seconds : 0;
    core->lease_count--;
}

void lease_free(struct lease *lease) {
    envelope_free(lease->result);
    free(lease->orders);
    free(lease);
}

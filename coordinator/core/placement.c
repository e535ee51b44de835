#include "coordinator/core/placement.h"

#include "coordinator/core/cards.h"
#include "coordinator/core/explore.h"
#include "coordinator/core/lease.h"
#include "coordinator/core/probe.h"

#include <math.h>
#include <stdlib.h>

enum {
    TASK_MAX_ORDERS = 4096,
    CHECK_BATCH = 64, /* several tiles of rows, yet cheap */
};

/* Short enough that cards finish together, long enough to outweigh a round trip. */
static const double TASK_SECONDS = 0.08;
/* The compiled work to keep queued on a card: enough to last through a commit and a tick. */
static const double READY_SECONDS = 0.2;
/* More than one, so that a slot that finishes a compile finds the next one waiting. */
static const double BINARIES_PER_SLOT = 1.5;

/* The probe's untimed work, divided among its holders and then among this holder's cards. */
static double waiting_seconds(const struct job *job, const struct probe *probe,
                              const struct worker *holder) {
    return probe->waiting_cells * job->trial_seconds / probe->holder_count / holder->card_count;
}

void placement_weigh(struct core *core) {
    for (size_t i = 0; i < core->worker_count; i++)
        core->workers[i]->backlog_seconds = 0;
    for (size_t i = 0; i < core->campaign_count; i++) {
        for (size_t k = 0; k < core->campaigns[i]->job_count; k++) {
            const struct job *job = core->campaigns[i]->jobs[k];
            for (size_t p = 0; p < job->probe_count; p++) {
                const struct probe *probe = job->probes[p];
                for (size_t h = 0; h < probe->holder_count; h++) {
                    struct worker *worker = probe->holders[h].worker;
                    worker->backlog_seconds += waiting_seconds(job, probe, worker);
                }
            }
        }
    }
}

static double host_load(const struct worker *worker) {
    double queued = 0;
    for (size_t i = 0; i < worker->card_count; i++)
        queued += worker->cards[i].queued_seconds;
    return worker->backlog_seconds + queued / worker->card_count;
}

static bool can_compile_more(const struct worker *worker) {
    size_t compiling = 0;
    for (size_t i = 0; i < worker->card_count; i++)
        for (size_t k = 0; k < worker->cards[i].lease_count; k++)
            compiling += worker->cards[i].leases[k]->new_binaries;
    return compiling < fmax(BINARIES_PER_SLOT * worker->compile_slots, 2 * worker->card_count);
}

/* Whether the card is short of tasks that wait for no compile. */
static bool wants_ready_work(const struct core *core, const struct card *card) {
    if (core->campaign_count > 1)
        return card_has_room(core, card, 0);
    size_t count = 0;
    double seconds = 0;
    for (size_t i = 0; i < card->lease_count; i++) {
        const struct lease *lease = card->leases[i];
        if (lease->kind == LEASE_EXPLORE && lease->new_binaries == 0 && !lease->result) {
            count++;
            seconds += lease->seconds;
        }
    }
    return count < 2 || seconds < READY_SECONDS;
}

static bool shareable(const struct probe *probe) {
    return probe->waiting_cells > 0 && !losses_suspect(&probe->losses);
}

static bool compiled_on(const struct probe *probe, const struct worker *worker) {
    const struct holder *holder = probe_holder(probe, worker);
    return holder && holder->compiled;
}

/* Chooses the order whose output is checked: at the batch size nearest CHECK_BATCH, on the problem
 * of median cost. The cheapest may be a single tile deep, which hides errors between tiles. */
static struct order *check_order(const struct lease *lease, const struct probe *probe) {
    const struct job *job = lease->job;
    struct order **orders = xcalloc(lease->order_count, sizeof *orders);
    double *costs = xcalloc(lease->order_count, sizeof *costs);
    size_t count = 0;
    double nearest = INFINITY;
    for (struct order *order = lease->orders; order < lease->orders + lease->order_count; order++) {
        double distance = fabs(log2((double)order->batch / CHECK_BATCH));
        if (order->probe != probe || distance > nearest)
            continue;
        if (distance < nearest)
            count = 0;
        nearest = distance;
        double cost =
            kernel_cost(job->kernel, "flops", job->problems[job->cells[order->cell].problem].values,
                        order->batch);
        size_t place = count++;
        for (; place > 0 && costs[place - 1] > cost; place--) {
            orders[place] = orders[place - 1];
            costs[place] = costs[place - 1];
        }
        orders[place] = order;
        costs[place] = cost;
    }
    struct order *chosen = orders[count / 2];
    free(costs);
    free(orders);
    return chosen;
}

static void add_check(struct lease *lease, const struct probe *probe) {
    const struct cell *cells = lease->job->cells;
    struct order *checked = check_order(lease, probe);
    checked->check = true;
    /* The check must not be skipped for being slow on a smaller batch. */
    for (struct order *order = lease->orders; order < checked; order++)
        if (order->probe == probe && cells[order->cell].problem == cells[checked->cell].problem)
            order->race.abandon_us = 0;
}

static void add_series(struct lease *lease, const struct group *group, size_t index) {
    struct job *job = lease->job;
    const struct series *series = &group->series[index];
    for (size_t i = 0; i < series->cell_count; i++) {
        const struct cell *cell = &job->cells[series->cells[i]];
        for (size_t k = 0; k < lease->probe_count; k++) {
            struct probe *probe = lease->probes[k];
            if (probe->waiting[index] && probe_allows(job, probe, series->cells[i]))
                lease_add_order(
                    lease, (struct order){.cell = series->cells[i],
                                          .batch = cell->batch,
                                          .probe = probe,
                                          .race = search_race(job->search, cell->search_index)});
        }
    }
    for (size_t k = 0; k < lease->probe_count; k++)
        probe_set_waiting(job, lease->probes[k], index, false);
}

/* Binaries that are ready on the host and wait for the same series share its inputs. */
static void add_companions(struct lease *lease, size_t series) {
    const struct job *job = lease->job;
    const struct probe *lead = lease->probes[0];
    for (size_t i = 0; i < job->probe_count && lease->probe_count < TASK_MAX_PROBES; i++) {
        struct probe *probe = job->probes[i];
        if (probe != lead && probe->proposal.group == lead->proposal.group && shareable(probe) &&
            probe->waiting[series] && compiled_on(probe, lease->card->worker))
            lease->probes[lease->probe_count++] = probe;
    }
}

static enum grant grant_probe(struct core *core, struct card *card,
                              const struct assignment *assignment, struct probe *lead) {
    struct job *job = assignment->job;
    const struct group *group = &job->groups[lead->proposal.group];
    struct lease *lease = lease_new(job, card, LEASE_EXPLORE);
    lease->probes[lease->probe_count++] = lead;
    lease->alone = losses_suspect(&lead->losses);
    /* Each card starts at its own place, so that it meets the same problems again. */
    size_t first = assignment->rank * group->series_count / job->usable_cards;
    while (!lead->waiting[first])
        first = (first + 1) % group->series_count;
    if (!compiled_on(lead, card->worker))
        lease->new_binaries = group->binaries;
    else if (!lease->alone)
        add_companions(lease, first);
    if (!probe_holder(lead, card->worker))
        *ARRAY_APPEND(lead->holders, lead->holder_count) = (struct holder){card->worker, false};

    double most = TASK_MAX_ORDERS;
    if (job->usable_cards > 1 && !lease->alone)
        most = fmin(most, TASK_SECONDS / job->trial_seconds);
    for (size_t i = 0; i < group->series_count && lease->order_count < most; i++)
        if (lead->waiting[(first + i) % group->series_count])
            add_series(lease, group, (first + i) % group->series_count);
    for (size_t i = 0; i < lease->probe_count; i++) {
        if (lease->probes[i]->lease_count++ == 0)
            lease->probes[i]->leased_at = core->now;
        if (!lease->probes[i]->checked)
            add_check(lease, lease->probes[i]);
    }
    lease->seconds = lease->order_count * job->trial_seconds;
    lease_grant(core, lease);
    placement_weigh(core);
    return GRANT_MADE;
}

static struct probe *new_probe(struct core *core, struct job *job) {
    while (job->last_step == SEARCH_PROPOSED) {
        if (core->proposals_left == 0) {
            core->tick_again = true;
            return NULL;
        }
        core->proposals_left--;
        struct search_proposal proposal;
        job->last_step = search_propose(job->search, &proposal);
        if (job->last_step == SEARCH_PROPOSED) {
            struct probe *probe = probe_add(job, &proposal);
            if (!probe_retire(job, probe))
                return probe;
        }
    }
    return NULL;
}

static bool host_serves(const struct worker *worker, const struct job *job) {
    for (size_t i = 0; i < worker->card_count; i++) {
        const struct assignment *assignment = card_assignment(&worker->cards[i], job);
        if (assignment && assignment->usable)
            return true;
    }
    return false;
}

/* How long the probe's cells would wait for the hosts that hold it. */
static double holders_load(const struct job *job, const struct probe *probe) {
    double least = INFINITY;
    for (size_t i = 0; i < probe->holder_count; i++)
        if (host_serves(probe->holders[i].worker, job))
            least = fmin(least, host_load(probe->holders[i].worker));
    return least;
}

/* The largest probe that this host could compile and time before its holders get to it. */
static struct probe *probe_to_take_over(const struct job *job, const struct worker *worker,
                                        double min_load) {
    struct probe *best = NULL;
    for (size_t i = 0; i < job->probe_count; i++) {
        struct probe *probe = job->probes[i];
        if (shareable(probe) && (!best || probe->waiting_cells > best->waiting_cells) &&
            !probe_holder(probe, worker) && holders_load(job, probe) >= min_load)
            best = probe;
    }
    return best;
}

/* When campaigns share a card its queue is always full, so a new probe's first task waits for a
 * whole horizon. The job keeps that much work in hand, or it would have none when its turn came. */
static bool wants_new_probe(const struct core *core, const struct job *job,
                            const struct card *card) {
    if (core->campaign_count == 1)
        return card_has_room(core, card, card->worker->backlog_seconds);
    double reserve = 0;
    for (size_t i = 0; i < job->probe_count; i++)
        if (probe_holder(job->probes[i], card->worker))
            reserve += waiting_seconds(job, job->probes[i], card->worker);
    return card_has_room(core, card, 0) && reserve < 2 * core->horizon;
}

static struct probe *probe_to_compile(struct core *core, struct job *job, const struct card *card) {
    const struct worker *worker = card->worker;
    if (!can_compile_more(worker) || !wants_new_probe(core, job, card))
        return NULL;
    struct probe *probe = probe_to_take_over(job, worker, INFINITY);
    if (!probe)
        probe = new_probe(core, job);
    if (!probe && job->last_step != SEARCH_PROPOSED)
        probe = probe_to_take_over(job, worker,
                                   fmax(host_load(worker), job->compile_seconds) + TASK_SECONDS);
    return probe;
}

static struct probe *probe_held(const struct job *job, const struct worker *worker, bool compiled) {
    for (size_t i = 0; i < job->probe_count; i++) {
        const struct holder *holder = probe_holder(job->probes[i], worker);
        if (shareable(job->probes[i]) && holder && holder->compiled == compiled)
            return job->probes[i];
    }
    return NULL;
}

enum grant placement_grant(struct core *core, struct card *card,
                           const struct assignment *assignment) {
    struct job *job = assignment->job;
    struct probe *probe = NULL;
    bool hungry = wants_ready_work(core, card);
    if (hungry)
        probe = probe_held(job, card->worker, true);
    if (!probe)
        probe = probe_to_compile(core, job, card);
    if (!probe && card->lease_count < 2 && job->last_step != SEARCH_PROPOSED)
        probe = probe_held(job, card->worker, false);
    if (probe)
        return grant_probe(core, card, assignment, probe);
    job->starved |= hungry && explore_may_overlap_finals(job);
    for (size_t i = 0; job->last_step != SEARCH_PROPOSED && i < job->probe_count; i++) {
        probe = job->probes[i];
        if (probe->waiting_cells > 0 && losses_suspect(&probe->losses))
            return worker_idle(card->worker) ? grant_probe(core, card, assignment, probe)
                                             : GRANT_NEEDS_IDLE_WORKER;
    }
    return GRANT_NONE;
}

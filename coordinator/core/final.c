#include "coordinator/core/final.h"

#include "coordinator/core/cards.h"
#include "coordinator/core/job.h"
#include "coordinator/core/outcome.h"
#include "coordinator/core/wrong.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_QUEUED_FINALS = 48,
    MAX_ROUNDS = 4, /* of new finalists, when all before them have failed */
    MAX_RETAKES = 2,
    MAX_FAULTS = 2, /* after which a config's crash is its own, and no reason for a retake */
};

/* One launch of every contender may take this long for a rematch to be worth its time. */
static const double REMATCH_LIMIT_US = 20000;
static const double OVERLAP_SECONDS = 0.5;

struct turn {
    size_t group;
    uint64_t leader;
    size_t cell;
};

static int compare_turns(const void *left, const void *right) {
    const struct turn *a = left, *b = right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    if (a->leader != b->leader)
        return a->leader < b->leader ? -1 : 1;
    return (a->cell > b->cell) - (a->cell < b->cell);
}

/* Puts the finals in an order from which each card takes a consecutive stretch. With one host it
 * follows the problems, so that a card keeps its inputs. With several it follows the leading
 * configs, so that few hosts compile each. */
static void order_turns(struct job *job) {
    struct turn *turns = xcalloc(job->cell_count, sizeof *turns);
    for (size_t i = 0; i < job->cell_count; i++) {
        const struct cell *cell = &job->cells[i];
        turns[i].cell = i;
        if (job->usable_hosts > 1 && cell->searched) {
            turns[i].group = cell->group;
            search_finalists(job->search, cell->search_index, &turns[i].leader, 1);
        }
    }
    qsort(turns, job->cell_count, sizeof *turns, compare_turns);
    job->turns = xrealloc(job->turns, job->cell_count, sizeof *job->turns);
    for (size_t i = 0; i < job->cell_count; i++)
        job->turns[i] = turns[i].cell;
    free(turns);
}

void final_begin(struct job *job) {
    for (struct cell *cell = job->cells; cell < job->cells + job->cell_count; cell++) {
        if (cell->state != CELL_OPEN ||
            (job->phase == JOB_RECHECK && (!cell->current || cell->verdict)))
            continue;
        cell->rounds = cell->retakes = 0;
        cell->rematch = false;
        cell->losses = (struct losses){0};
        cell_enter(job, cell, CELL_DUE);
    }
    job->finals_run = 0;
    order_turns(job);
    if (job->phase == JOB_FINAL)
        job->final_seconds = FINAL_COST_IN_TRIALS * job->trial_seconds;
}

static bool ready_at(const struct job *job, size_t turn) {
    if (turn >= job->cell_count)
        return false;
    const struct cell *cell = &job->cells[job->turns[turn]];
    return cell->state == CELL_DUE && !losses_suspect(&cell->losses);
}

/* The card goes on where it left off. If that cell is taken, it starts in the middle of the
 * longest stretch of due cells. */
static struct cell *next_cell(struct job *job, struct assignment *assignment) {
    size_t turn = assignment->next_turn ? assignment->next_turn
                                        : assignment->rank * job->cell_count / job->usable_cards;
    if (!ready_at(job, turn)) {
        size_t longest = 0;
        for (size_t i = 0, run = 0; i < job->cell_count; i++) {
            run = ready_at(job, i) ? run + 1 : 0;
            if (run > longest) {
                longest = run;
                turn = i - (job->usable_cards > 1 ? (run - 1) / 2 : run - 1);
            }
        }
        if (longest == 0)
            return NULL;
    }
    assignment->next_turn = turn + 1;
    return &job->cells[job->turns[turn]];
}

static void note_recheck(struct cell *cell, const char *verdict, double after_us) {
    cell->verdict = verdict;
    cell->before_us = cell->current_us;
    cell->after_us = after_us;
}

/* Nothing that could be tried on the cell has worked. */
static void give_up(struct core *core, struct job *job, struct cell *cell) {
    if (job->phase == JOB_RECHECK) {
        note_recheck(cell, "invalid", 0);
        outcome_reopen(core, job, cell, CELL_OPEN);
    } else {
        outcome_fail(core, job, cell);
    }
}

static enum grant grant_cell(struct core *core, struct card *card, struct job *job,
                             struct cell *cell) {
    struct lease *lease = lease_new(job, card, LEASE_FINAL);
    lineup_order(lease, cell);
    if (lease->order_count == 0) {
        lease_free(lease);
        give_up(core, job, cell);
        return GRANT_MADE;
    }
    lease->alone = losses_suspect(&cell->losses);
    lease->seconds = job->final_seconds;
    cell->outrun = false;
    cell_enter(job, cell, CELL_LEASED);
    lease_grant(core, lease);
    return GRANT_MADE;
}

/* How many finals a card may have queued. A deep queue compiles ahead. It shrinks towards the end,
 * so that all cards finish together, but with several hosts it always covers a compile. */
static double queue_depth(const struct core *core, const struct job *job) {
    double depth = MAX_QUEUED_FINALS;
    if (job->usable_cards > 1)
        depth = 2 + job->cells_in[CELL_DUE] / (double)job->usable_cards;
    if (job->usable_hosts > 1)
        depth = fmax(depth, 1.5 * job->compile_seconds / job->final_seconds);
    /* The last probes should not wait long behind finals that they may overturn. */
    if (job->probe_count > 0 && core->now - job->phase_began < 2 * job->compile_seconds)
        depth = fmin(depth, OVERLAP_SECONDS / job->final_seconds);
    return fmin(depth, MAX_QUEUED_FINALS);
}

/* A worker of 0.1.0 checks less, so it runs finals only where no current one could. */
static bool runs_finals(const struct card *card, const struct job *job) {
    return card->worker->current || job->current_cards == 0;
}

enum grant final_grant(struct core *core, struct card *card, struct assignment *assignment) {
    struct job *job = assignment->job;
    if (job->cells_in[CELL_DUE] == 0 || !runs_finals(card, job))
        return GRANT_NONE;
    if (!card_has_room(core, card, 0) || card->lease_count >= queue_depth(core, job))
        return GRANT_NONE;
    struct cell *cell = next_cell(job, assignment);
    if (cell)
        return grant_cell(core, card, job, cell);
    if (!worker_idle(card->worker))
        return GRANT_NEEDS_IDLE_WORKER;
    for (cell = job->cells; cell->state != CELL_DUE;)
        cell++;
    return grant_cell(core, card, job, cell);
}

static void next_round(struct core *core, const struct lease *lease, struct cell *cell) {
    struct job *job = lease->job;
    bool only_default = true;
    for (const struct order *order = lease->orders; order->candidate; order++) {
        *ARRAY_APPEND(cell->beaten, cell->beaten_count) = order->candidate;
        only_default &= order->candidate == cell->fallback;
    }
    cell->losses.alone = 0;
    if (job->phase == JOB_RECHECK || only_default || ++cell->rounds == MAX_ROUNDS)
        give_up(core, job, cell);
    else
        cell_enter(job, cell, CELL_DUE);
}

void final_lease_undone(struct core *core, const struct lease *lease, enum lease_ending ending) {
    struct cell *cell = &lease->job->cells[lease->orders[0].cell];
    if (ending == LEASE_LOST)
        losses_add(&cell->losses, lease);
    if (losses_exhausted(&cell->losses)) {
        cell_note_failure(cell, "its worker was lost each time its final ran", NULL);
        next_round(core, lease, cell);
    } else {
        cell_enter(lease->job, cell, CELL_DUE);
    }
}

void final_outrun(struct core *core, struct job *job, struct cell *cell) {
    if (cell->state == CELL_LEASED)
        cell->outrun = true;
    else if (cell->state != CELL_DUE)
        outcome_reopen(core, job, cell, CELL_DUE);
}

void final_withdraw_wrong(struct core *core, struct job *job) {
    for (struct cell *cell = job->cells; cell < job->cells + job->cell_count; cell++) {
        if (!cell->winner || !cell->winner->wrong)
            continue;
        if (cell_recheck_passed(cell))
            note_recheck(cell, "invalid", 0);
        outcome_reopen(core, job, cell, job->phase == JOB_FINAL ? CELL_DUE : CELL_OPEN);
    }
}

static void disqualify_wrong(struct core *core, struct final_run *run) {
    const struct lease *lease = run->lease;
    bool any_right = false;
    for (size_t i = 0; i < run->count; i++)
        any_right |= run->contenders[i].valid;
    if (wrong_record(core, lease, run->result, any_right))
        final_withdraw_wrong(core, lease->job);
    for (size_t i = 0; i < run->count; i++)
        if (lease->orders[i].candidate->wrong ||
            (run->contenders[i].is_default && run->cell->default_wrong))
            run->contenders[i].valid = false;
}

/* Whether a trial ended in a way that a killed runner or a busy card can explain. */
static bool spoiled(const struct final_run *run) {
    bool found = false;
    for (size_t i = 0; i < run->lease->order_count; i++) {
        const struct order *order = &run->lease->orders[i];
        if (!order->candidate)
            continue;
        enum trial_status status = order_status(order, run->result->trials[i]);
        if (status == TRIAL_CRASH || status == TRIAL_HANG || status == TRIAL_DEVICE_LOST ||
            status == TRIAL_OUT_OF_MEMORY)
            found |= order->candidate->faults++ < MAX_FAULTS;
        else if (status == TRIAL_OK && i < run->count)
            order->candidate->faults = 0;
    }
    return found;
}

static bool deserves_rematch(const struct final_run *run) {
    double round_us = 0;
    for (size_t i = 0; i < run->count; i++)
        round_us += run->contenders[i].time.median;
    return !run->cell->rematch && !run->lease->job->cut_short && round_us < REMATCH_LIMIT_US &&
           decision_unclear(run->contenders, run->count);
}

/* Whether the search's finalists have all failed, so that the next ones should have their turn
 * before the cell settles for a config that it merely started from. */
static bool wants_other_finalists(const struct final_run *run) {
    size_t failed = 0;
    for (size_t i = 0; i < run->count; i++) {
        const struct contender *contender = &run->contenders[i];
        if (contender->is_default || contender->is_current || contender->is_shipped)
            continue;
        if (decision_eligible(run->contenders, run->count, i))
            return false;
        failed++;
    }
    return failed > 0 && run->cell->rounds + 1 < MAX_ROUNDS && !run->lease->job->cut_short;
}

static void conclude_recheck(struct core *core, const struct final_run *run) {
    struct cell *cell = run->cell;
    const struct contender *current = NULL;
    for (size_t i = 0; i < run->count; i++)
        if (run->contenders[i].is_current)
            current = &run->contenders[i];
    note_recheck(cell,
                 decision_recheck(run->contenders, run->count, cell->current_us,
                                  cell->current_high_us,
                                  run->lease->job->campaign->request.threshold),
                 current && current->valid ? current->time.median : 0);
    if (current && cell_recheck_passed(cell))
        outcome_decide(core, run, current);
    else
        outcome_reopen(core, run->lease->job, cell, CELL_OPEN);
}

void final_result(struct core *core, const struct lease *lease, const Wire__Result *result) {
    struct job *job = lease->job;
    struct final_run run;
    final_run_read(&run, lease, result);
    struct cell *cell = run.cell;
    disqualify_wrong(core, &run);
    if (job->kernel->race)
        decision_rank_against_stock(run.contenders, run.count);
    const struct contender *winner = decision_winner(run.contenders, run.count);
    cell->losses = (struct losses){0};
    bool spoilt = spoiled(&run);
    if (cell->outrun) {
        cell_enter(job, cell, CELL_DUE);
    } else if (spoilt && cell->retakes < MAX_RETAKES) {
        cell->retakes++;
        cell_enter(job, cell, CELL_DUE);
    } else if (deserves_rematch(&run)) {
        cell->rematch = true;
        cell_enter(job, cell, CELL_DUE);
    } else if (job->phase == JOB_RECHECK) {
        conclude_recheck(core, &run);
    } else if (!winner) {
        next_round(core, lease, cell);
    } else if (!job->kernel->race && wants_other_finalists(&run)) {
        /* The shipped entry stays in, since the winner must not be slower than it. */
        for (size_t i = 0; i < run.count; i++)
            if (!decision_eligible(run.contenders, run.count, i) && !run.contenders[i].is_shipped)
                *ARRAY_APPEND(cell->beaten, cell->beaten_count) = lease->orders[i].candidate;
        cell->rounds++;
        cell_enter(job, cell, CELL_DUE);
    } else {
        outcome_decide(core, &run, winner);
    }
    job->finals_run += cell->state != CELL_DUE;
    /* A repeat goes to the same card, whose host has the binaries. */
    if (cell->state == CELL_DUE && !spoilt && card_may_take(core, lease->card) &&
        card_assignment(lease->card, job)->usable && runs_finals(lease->card, job))
        grant_cell(core, lease->card, job, cell);
}

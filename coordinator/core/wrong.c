#include "coordinator/core/wrong.h"

#include "coordinator/core/actions.h"
#include "coordinator/core/job.h"
#include "coordinator/core/lease.h"

void wrong_apply(struct job *job, const struct wrong_config *wrong) {
    struct candidate *candidate = job_candidate(job, wrong->config);
    if (!candidate)
        return;
    candidate->wrong |= wrong->confirmed || !wrong->final;
    struct cell *cell = job_cell(job, wrong->cell_id);
    if (!cell || !wrong->final || wrong->job_id != job->id)
        return;
    *ARRAY_APPEND(cell->beaten, cell->beaten_count) = candidate;
    cell->default_wrong |= candidate == cell->fallback;
    if (!cell->failure)
        cell_note_failure(cell, trial_status_name(TRIAL_WRONG), wrong->message);
}

bool wrong_record(struct core *core, const struct lease *lease, const Wire__Result *result,
                  bool confirmed) {
    struct job *job = lease->job;
    bool found = false;
    for (size_t i = 0; i < lease->order_count; i++) {
        const struct order *order = &lease->orders[i];
        if (!order_config(order) || order_status(order, result->trials[i]) != TRIAL_WRONG)
            continue;
        struct wrong_config wrong = {.task_id = (int64_t)lease->id,
                                     .job_id = job->id,
                                     .environment_id = job->environment_id,
                                     .cell_id = job->cells[order->cell].id,
                                     .config = act_config(core, order_config(order)),
                                     .final = lease->kind == LEASE_FINAL,
                                     .confirmed = confirmed,
                                     .message = act_message(core, result->trials[i]->message)};
        wrong_apply(job, &wrong);
        act(core, (struct action){ACTION_WRONG, .wrong = wrong});
        found = true;
    }
    return found;
}

/* One kernel of a campaign: its cells, its candidates and the order of its phases. */
#pragma once

#include "coordinator/core/state.h"

struct job *job_new(const struct core *core, struct campaign *campaign, const json_t *stored,
                    struct error *error);
/* Revokes its leases too. */
void job_free(struct core *core, struct job *job);
/* Takes the rules and the cells' plans from the surveyor's offer. */
MUST_CHECK bool job_take_plans(struct job *job, const char *backend, const Wire__Offer *offer,
                               struct error *error);
/* Continues from what the database holds for the job's environment. */
void job_restore(struct core *core, const struct event *history);
/* Enters the next phase if this one is over. */
void job_advance(struct core *core, struct job *job);
void job_enter(struct core *core, struct job *job, enum job_phase phase);
bool job_has_work(const struct job *job);

/* The job's one candidate with these values. NULL unless they are an object. */
struct candidate *job_candidate(struct job *job, const json_t *values);
/* Whether the candidate exists and breaks no constraint at this batch size. */
bool job_permits(const struct job *job, const struct cell *cell, int64_t batch,
                 const struct candidate *candidate);
/* The cell with the database's id, or NULL. `places` is from `job_cell_places`. */
struct cell *job_cell(const struct job *job, const json_t *places, int64_t id);
json_t *job_cell_places(const struct job *job);

void cell_enter(struct job *job, struct cell *cell, enum cell_state state);
void cell_note_failure(struct cell *cell, const char *status, const char *message);

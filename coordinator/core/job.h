/* One kernel of a campaign: its cells and its candidates. */
#pragma once

#include "coordinator/core/state.h"

struct job *job_new(const struct core *core, struct campaign *campaign,
                    const struct stored_job *stored, struct error *error);
/* Its leases and its search must have ended. */
void job_free(struct core *core, struct job *job);
/* The job's kernel, and a cell's problem, as this worker knows them. */
const struct kernel *job_kernel_at(const struct job *job, const struct worker *worker);
const char *job_problem_text(const struct job *job, size_t cell, const struct worker *worker);

struct job *job_find(const struct core *core, int64_t id);
/* Takes the rules and the cells' plans from the surveyor's offer. */
MUST_CHECK bool job_take_plans(struct job *job, const char *backend, const Wire__Offer *offer,
                               struct error *error);
bool job_has_work(const struct job *job);

/* The job's one candidate with this config. NULL for NULL, and for one too long to store. */
struct candidate *job_candidate(struct job *job, struct config *config);
/* A new reference to the config at this index of the job's space. */
struct config *job_config(const struct job *job, uint64_t index);
/* Whether the candidate exists and breaks no constraint at this batch size. */
bool job_permits(const struct job *job, const struct cell *cell, int64_t batch,
                 const struct candidate *candidate);
/* The cell with the database's id, or NULL. */
struct cell *job_cell(const struct job *job, int64_t id);

void cell_enter(struct job *job, struct cell *cell, enum cell_state state);
void cell_note_failure(struct cell *cell, const char *status, const char *message);
bool cell_recheck_passed(const struct cell *cell);

/* The time that reading the cell's "bytes" takes at that speed; 0 if either is unknown. */
double job_floor_us(const struct job *job, const struct cell *cell, double memory_gbps);

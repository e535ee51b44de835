/* Probes: what remains to be timed of each proposal, and what the search learns from it. */
#pragma once

#include "coordinator/core/state.h"

/* Adds a probe. It waits for each series in which some cell allows the config. */
struct probe *probe_add(struct job *job, const struct search_proposal *proposal);
bool probe_allows(const struct job *job, const struct probe *probe, size_t cell);
void probe_set_waiting(const struct job *job, struct probe *probe, size_t series, bool waiting);
/* Passes trials on to the search. No time of a config that was found wrong gets there. */
void probe_observe(struct job *job, struct probe *probe, const struct search_trial *trials,
                   size_t count);
/* Nothing more of it will be leased. */
void probe_abandon(const struct job *job, struct probe *probe);
/* Gives up a probe that keeps taking its worker down. */
void probe_condemn(struct job *job, struct probe *probe);
/* Settles and frees the probe if nothing of it is left to time. Returns whether it did. */
bool probe_retire(struct job *job, struct probe *probe);
struct holder *probe_holder(const struct probe *probe, const struct worker *worker);

/* Frees all probes, none of which may be leased. */
void probes_clear(struct job *job);

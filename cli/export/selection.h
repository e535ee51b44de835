/* The part of a release that a command's targets need, and what the release lacks of it. */
#pragma once

#include "cli/session.h"

/* --release */
extern const struct option_spec release_options[];

struct selection {
    json_t *view;    /* of `release_view`; JSON null where there is no release yet */
    json_t *targets; /* NULL: the whole release */
    json_t *models;  /* the targets', else the view's; each has "layers" */
    /* The view's files, with "truncated" where batch sizes are missing. */
    json_t *files;
    /* Each is [{"kernel", "problem", "shape", "batches", "reason"}]. */
    json_t *missing, *stale, *unmeasured;
};

/* Takes a reference to each of the two. */
void selection_make(struct selection *selection, const json_t *view, const json_t *targets);
/* From --release, --device, --channel and the target flags. With no targets, a release must exist.
 */
MUST_CHECK bool selection_from_flags(struct selection *selection, struct session *session,
                                     const struct options *options, struct error *error);
/* Accepts a zeroed one. */
void selection_free(struct selection *selection);
/* The view's file for a {"kernel", "problem"}: its own, else an imported one, else NULL. Borrowed.
 */
json_t *selection_find(const json_t *view, const json_t *wanted);
/* Whether `whole` has every field of `part`, as a problem has those of its imported file. */
bool problem_contains(const json_t *whole, const json_t *part);
/* The number of cells in one of the three lists. */
size_t selection_count(const json_t *gaps);
/* The command's `index`th argument, as a release's number. */
MUST_CHECK bool selection_number(const struct options *options, size_t index, int64_t *release,
                                 struct error *error);

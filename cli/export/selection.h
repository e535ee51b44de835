/* The part of a release that a command's targets need, and what the release lacks of it. */
#pragma once

#include "cli/export/figures.h"
#include "cli/session.h"
#include "engine/verdict/verdict.h"

/* --release */
extern const struct option_spec release_options[];

/* Cells of one problem that are missing, stale or unmeasured for one reason. */
struct gap {
    const char *kernel, *label, *reason;
    json_t *problem;
    struct batches batches;
};

struct gaps {
    struct gap *items;
    size_t count;
    size_t cells;
};

/* What becomes of the plugin's choices where --plugin does not ask for them. */
enum choices {
    CHOICES_LEFT_OUT,
    CHOICES_IF_ANY,
};

struct selection {
    bool without_choices;
    struct release *release; /* of `fetch_release`; with targets, only a part of it */
    json_t *targets;         /* of `targets_resolve`; NULL: the whole release */
    json_t *models;          /* the targets', else the release's; each has "layers" */
    const struct release_shape **shapes;
    size_t shape_count;
    GHashTable *truncated; /* the set of files that lack a batch size of the targets */
    struct gaps missing, stale, unmeasured;
    struct verdicts verdicts;
};

/* From --release, --device, --channel and the target flags. With no targets, a release must exist.
 */
MUST_CHECK bool selection_from_flags(struct selection *selection, struct session *session,
                                     const struct options *options, enum choices choices,
                                     struct error *error);
/* What `targets` (NULL: everything) need of the release that is current in the channel of release
 * `number`. Takes a reference to them. */
MUST_CHECK bool selection_of_channel(struct selection *selection, struct session *session,
                                     int64_t number, const json_t *targets, struct error *error);
/* Accepts a zeroed one. */
void selection_free(struct selection *selection);

/* A new array: [{"kernel", "problem", "shape", "batches", "reason"}] */
json_t *gaps_json(const struct gaps *gaps);

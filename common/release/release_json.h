/* Releases as JSON, for the wire and `--json`. Released keys stay, whatever becomes of the structs.
 * Each JSON result is a new reference. */
#pragma once

#include "common/release/release.h"

json_t *release_heading_json(const struct release_heading *heading);
json_t *release_entry_json(const struct release_entry *entry);
json_t *release_environment_json(const struct release_environment *environment);
/* {"kernel", "problem", "shape": its label, "simulated"} */
json_t *release_shape_json(const struct release_shape *shape);

/* The heading, with "origin", "models", "environments" by id, and in "files" an object for each
 * shape, with its "entries". The shapes of one file have the same "file_id" and "name", and the
 * first has its "content". */
json_t *release_json(const struct release *release);
/* Takes a reference to `answer`, and fails if it is no release. */
struct release *release_from_json(json_t *answer, struct error *error);

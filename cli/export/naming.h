/* The device names under which files are written. */
#pragma once

#include "cli/export/selection.h"
#include "engine/layout.h"

struct named_file {
    const struct release_file *file;
    const struct layout *layout;
    char *name;
    bool truncated; /* it lacks a batch size of the targets */
};

struct named_files {
    struct named_file *items;
    size_t count;
};

MUST_CHECK bool naming_check(const struct options *options, struct error *error);
/* Adds each selected file once for each of its names, which come from --device-name, else from a
 * log, else from the release. A simulated file keeps its "kernel=" name under any device. */
MUST_CHECK bool naming_apply(const struct selection *selection, const struct options *options,
                             struct named_files *named, struct error *error);
void named_files_free(struct named_files *named);
bool naming_has_layout(const struct named_files *named, const struct layout *layout);

/* What an export did, and how it tells the user. */
#pragma once

#include "cli/export/folder.h"

struct serve_command {
    const char *model, *command;
};

struct summary {
    const struct selection *selection;
    const struct named_files *named;
    struct figures *figures; /* of each of the selection's shapes */
    struct figures overall;
    const char *channel;
    const char
        *command; /* tunes the cells that are missing, stale or unmeasured; NULL if none is */
    struct serve_command *serve; /* for the models that some flag brings to the tuned kernels */
    size_t serve_count;

    /* The export fills these as it goes. */
    struct file_changes changes;
    GPtrArray *held_back; /* names */
    const char *out;
    const char *installed_in;
    size_t installed;
    const char *plugin_site;     /* where the plugin was last written */
    const char *variable_folder; /* has installed files that a server finds only if it is told */
    bool after_campaign;         /* the verdict then comes last, where the user's eyes are */

    struct arena arena;
};

/* Borrows the selection and the files. */
void summary_start(struct summary *summary, const struct selection *selection,
                   const struct named_files *named, const struct options *options);
/* Accepts a zeroed one. */
void summary_free(struct summary *summary);
/* A new object, which docs/database.md describes. */
json_t *summary_json(const struct summary *summary);
/* On stdout: the speed-ups, what happened to the files, how to make vLLM use them, and the cells
 * that remain to be tuned. */
void summary_print(const struct summary *summary, const struct options *options);

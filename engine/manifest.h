/* tunefleet-manifest.json: where each file of a folder came from (docs/database.md).
 *
 * An export stages its manifest, changes the files, and commits. If it is killed in between, each
 * file's bytes show which of the two manifests is right about it. */
#pragma once

#include "common/base/hash.h"
#include "common/base/text.h"

#include <glib.h>

#define MANIFEST_NAME "tunefleet-manifest.json"

/* Borrows all that it points to. */
struct manifest_record {
    const char *kernel;
    json_t *problem; /* of a file with many, the first */
    bool simulated;
    int64_t release;
    const char *device_model, *channel, *database;
    const char *blake2b_128;
    json_t *entries;
    const char *backup;   /* the name of the copy of the file that this one replaced */
    json_t *kept_batches; /* of that file */
    json_t *replaced;     /* that file's record, if another database had written it */
    bool adopted;         /* nothing was written, since someone's file had the very same bytes */
};

struct manifest {
    const char *folder; /* borrowed */
    json_t *document;
    json_t *files, *environments; /* its members */
    bool interrupted;             /* it was put together from a staged one */
};

/* The folder's, or an empty one. */
MUST_CHECK bool manifest_read(const char *folder, struct manifest *manifest, struct error *error);
/* Accepts a zeroed one. */
void manifest_free(struct manifest *manifest);

/* Leaves `record` zeroed if there is none. */
bool manifest_find(const struct manifest *manifest, const char *name,
                   struct manifest_record *record);
void manifest_put(struct manifest *manifest, const char *name,
                  const struct manifest_record *record);
/* Gives the name back to the record that it replaced, or to none. */
void manifest_withdraw(struct manifest *manifest, const char *name);
/* Whether the record is of these very bytes. */
bool manifest_describes(const struct manifest_record *record, const struct text *content);
/* The path of the record's backup, or NULL if it has none. The caller frees. */
char *manifest_backup(const struct manifest *manifest, const char *name,
                      const struct manifest_record *record);

/* The same records always give the same bytes. Refuses a manifest that could not be read again. */
MUST_CHECK bool manifest_stage(const struct manifest *manifest, struct error *error);
/* Makes the staged one the folder's. One without files is removed. */
MUST_CHECK bool manifest_commit(const struct manifest *manifest, struct error *error);
/* Stores what was read of an interrupted export, which must be done before the next begins. */
MUST_CHECK bool manifest_settle(const struct manifest *manifest, struct error *error);

/* A new table of the files in a folder that are as an export wrote them: from each name to the path
 * of the file that would be there without us, or to NULL if none would. */
GHashTable *manifest_stock_files(const char *folder, struct error *error);

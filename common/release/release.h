/* A release, or the part of it that a command needs. A release has files, a file has shapes, and a
 * shape has an entry for each batch size. An unknown number is 0, and an unknown text is NULL.
 *
 * To add a member, name it in its table in release.c and in its query in db/release_read.c. An
 * entry needs no query for a member that has the name of a column of `decisions`. */
#pragma once

#include "common/base/error.h"
#include "common/kernel/row.h"
#include "common/kernel/stock.h"

#define DEFAULT_CHANNEL "main"
enum {
    MAX_CHANNEL_BYTES = 64
};

struct release_heading {
    int64_t release; /* its number */
    bool current;
    const char *device_model, *channel;
    int64_t parent;
    int64_t campaign; /* 0 for an import */
    const char *note;
    bool simulated;
    const char *created_at;
    int64_t files, entries, measured; /* counts, of the whole release */
    json_t *made_current;             /* [{"action", "at"}], for --json */
    const char *rolled_back_at;       /* if it last became current by a rollback */
};

struct release_environment {
    int64_t id;
    const char *fingerprint, *kernel, *device_name, *source_hash;
    bool simulated;
    json_t *description; /* the worker's, with the members above */
    json_t *successor;   /* describes the one in which the channel now tunes, if that is another */
    const char *stale;   /* what differs in the successor */
};

struct release_kernel {
    const char *hash;
    bool built_in;
    /* Not a `struct kernel`: a release outlives the rules by which its kernel was accepted. */
    json_t *manifest;
};

struct release_entry {
    int64_t problem_id, cell, batch;
    struct config *config;
    bool in_file;      /* false: its file follows another kernel source, or problem in its place */
    bool measured;     /* false: it was imported, and has none of the members after `stale` */
    int64_t wrong_in;  /* the campaign of the channel whose final has since found it wrong */
    json_t *imported;  /* {"time_us", "default_us", "source"} from the export that it came from */
    const char *stale; /* why its times no longer hold */

    int64_t decision, campaign, task;
    int64_t environment; /* see `release_environment` */
    const char *kernel_hash;
    const char *origin; /* "search", "default", "current" or "shipped" */
    double time_us, low_us, high_us, eager_us;
    double error;
    int64_t checks;        /* bits of `enum trial_check`; 0 if only a worker of 0.1.0 checked it */
    const char *reference; /* what its output was compared with */
    struct config *default_config;
    double default_us, default_eager_us, shipped_us, current_us, vendor_us;
    const char *vendor_note; /* why there is no vendor time */
    struct stock_times stock;
    int64_t ragged_batch;
    const char *specialisation;
    int64_t binaries;
    json_t *notes; /* the runner's survey of the cell */
    bool complete; /* false if the search was cut short */
    int64_t flops, bytes;
    bool vendor_wins, launch_hides_gain;
};

/* One problem of one kernel. An imported problem has only the fields that its file records. */
struct release_shape {
    int64_t problem_id;
    const char *kernel;
    json_t *problem;
    const char *label; /* "N=576 K=2048" */
    int64_t file_id;
    struct release_file *file;
    struct release_entry *entries; /* by batch size */
    size_t entry_count;
    bool simulated;
};

struct release_file {
    int64_t file_id;
    const char *layout;      /* the id of its format (engine/layout.h) */
    const char *device_name; /* as `name` spells it */
    const char *name, *content;
    struct release_shape **shapes; /* at least one; a file is never read in part */
    size_t shape_count;
    json_t *notes;    /* of its newest measured entry, for rendering it again */
    int64_t wrong_in; /* of an entry that it holds */
};

struct release {
    struct release_heading heading;
    const char *origin; /* tells this database, and its dumps, from others */
    json_t *models;     /* of `db_release_models`; empty if only a part was read */
    struct release_environment *environments; /* of the entries that were read */
    size_t environment_count;
    struct release_kernel *kernels; /* of those entries; they do not travel */
    size_t kernel_count;
    struct release_file *files;
    size_t file_count;
    struct release_shape *shapes; /* by kernel, then by the age of the problem */
    size_t shape_count;
    struct arena arena; /* owns all of it */
};

/* Each also gives the keys of the struct's JSON, and the columns of its query. */
extern const struct row_type RELEASE_HEADING, RELEASE_ENVIRONMENT, RELEASE_ENTRY, RELEASE_SHAPE,
    RELEASE_FILE;

/* Accepts NULL. */
void release_free(struct release *release);
/* For its readers: joins shapes and files by `file_id`, and sets what follows from their entries.
 * Only in a draft may a shape lack a file. */
void release_link(struct release *release);

/* A new table of its shapes, by a pointer to `problem_id`. */
GHashTable *release_shapes_by_id(const struct release *release);
/* NULL for an imported entry. */
const struct release_environment *release_environment(const struct release *release,
                                                      const struct release_entry *entry);
/* NULL for an imported entry, and in a release that came from a coordinator. */
const struct release_kernel *release_kernel(const struct release *release,
                                            const struct release_entry *entry);
/* The problem's own shape, else an imported one that serves it, else NULL. */
const struct release_shape *release_find_shape(const struct release *release, const char *kernel,
                                               const json_t *problem);
/* NULL if there is none, or if `shape` is NULL. */
struct release_entry *shape_entry(const struct release_shape *shape, int64_t batch);

/* Whether `whole` has every field of `part`, as a problem has those of its imported file. */
bool problem_contains(const json_t *whole, const json_t *part);
/* The problem's sizes, then the fields that differ from the defaults of the manifest, which may be
 * NULL. The caller frees. */
char *problem_label(const json_t *problem, const json_t *manifest);

enum standing {
    STANDING_TUNED,
    STANDING_MISSING,
    STANDING_IMPORTED,
    STANDING_STALE,
    STANDING_COUNT,
};

/* What a server would get for a cell. `entry` is NULL if the release has none. */
enum standing entry_standing(const struct release_entry *entry);

/* Recorded search spaces: every config's samples on every cell (docs/search.md). */
#pragma once

#include "common/kernel/space.h"
#include "common/kernel/trial.h"

enum {
    LANDSCAPE_MAX_BYTES = 512 << 20, /* of one file, unpacked */
    LANDSCAPE_MAX_SAMPLES = 8,       /* a row's further samples are dropped */
};

struct landscape_row {
    uint64_t config;
    enum trial_status status;
    unsigned sample_count; /* at least 1 when the status is TRIAL_OK */
    double compile_seconds;
    double true_us; /* for scoring only */
    double samples_us[LANDSCAPE_MAX_SAMPLES];
};

struct landscape_cell {
    int64_t n, k, m;            /* all 0 for a T4 file */
    size_t problem;             /* equal for cells that differ only in M */
    size_t group;               /* equal for cells that share their binaries */
    double best_us;             /* the least `true_us`; 0 if every config failed */
    struct landscape_row *rows; /* by config */
    size_t row_count;
};

struct landscape {
    struct space *space;          /* parameters by name, values ascending */
    struct landscape_cell *cells; /* by N, K and M */
    size_t cell_count;
    size_t problem_count;
    size_t group_count;
};

/* Reads CSV files with the same parameters, or one T4 file, gzipped or not. */
struct landscape *landscape_read(const char *const *paths, size_t count, struct error *error);
void landscape_free(struct landscape *landscape);
/* NULL: the config is outside the cell's space. */
const struct landscape_row *landscape_find(const struct landscape *landscape, size_t cell,
                                           uint64_t config);

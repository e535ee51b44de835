/* What the entries in files add up to, for `export` and `report`. */
#pragma once

#include "common/base/text.h"
#include "common/release/release.h"

struct batches {
    int64_t *items;
    size_t count;
};

/* How many cells have each of some texts, in the order of their first use. */
struct text_counts {
    struct text_count {
        const char *text;
        int64_t cells;
    } * items;
    size_t count;
};

/* Times and ratios are geometric means over the cells that have them, and 0 without any. */
struct figures {
    int64_t cells, measured, wrong_cells, default_cells, shipped_cells, vendor_cells, stock_cells;
    double default_us, time_us, vendor_us;
    double speedup, least_speedup, best_speedup; /* over the default config */
    double shipped_speedup;
    double vendor_speedup; /* above 1 where the vendor's library is the faster */
    double stock_speedup;  /* of whole layers; above 1 where the tuned one is the faster */
    double largest_error;
    int64_t default_references; /* cells that were compared only with the default config */
    int64_t slow_shipped;       /* cells whose shipped entry loses to vLLM's default */
    int64_t old_checks;         /* cells that only a worker of 0.1.0 has checked */
    struct batches vendor_wins, launch_hides_gain;
    struct text_counts vendor_notes; /* why there is no vendor time */
    struct text_counts caveats, vllm_versions;
};

/* The figures borrow texts from the shapes, and `arena` owns their lists. */
struct figures figures_of(const struct release_shape *const *shapes, size_t count,
                          struct arena *arena);
/* A new object with a key for each member. */
json_t *figures_json(const struct figures *figures);
/* The sentences that must go with the figures. The caller frees them with `g_strfreev`. */
char **figures_remarks(const struct figures *figures);

enum {
    FIGURE_SIZE = 32
};
/* "12.3", or "-" for 0. These return `buffer`. */
const char *figure_time(double time_us, char buffer[FIGURE_SIZE]);
/* A mean over `cells`; "-" unless those are all the measured ones, as for the tuned time. */
const char *figure_mean(const struct figures *figures, double time_us, int64_t cells,
                        char buffer[FIGURE_SIZE]);
/* "1.25x" */
const char *figure_ratio(double ratio, char buffer[FIGURE_SIZE]);
/* 0 unless both are known. */
double figure_divide(double above, double below);

/* "1,16,64" */
void batches_add_text(struct text *text, const struct batches *batches);
/* A new array. */
json_t *batches_json(const struct batches *batches);

/* What follows from an entry's times; 0 where one is unknown. */
struct entry_ratios {
    double speedup, eager_speedup, shipped_speedup, tflops, gb_per_s, stock_speedup, over_floor;
};
struct entry_ratios figure_ratios(const struct release_entry *entry);

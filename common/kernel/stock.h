/* A cell's layer as the user's engine runs it without tunefleet, beside the same layer with the
 * cell's winner. A time of 0 is unknown. */
#pragma once

#include <stdbool.h>

struct stock_times {
    const char *implementation; /* the engine's name for what it runs */
    double us, served_us;
    bool runs_kernel; /* stock launches the tuned kernel, so it needs only the files */
    const char *note; /* why a time is missing */
    double floor_us;  /* reading the cell's bytes at the card's measured speed */
};

/* For the `ROW_TYPE` of a struct that has a member `stock`. */
#define STOCK_COLUMNS                                                                              \
    COLUMN_AS("stock_class", stock.implementation), COLUMN_AS("stock_us", stock.us),               \
        COLUMN_AS("served_us", stock.served_us),                                                   \
        COLUMN_AS("stock_runs_kernel", stock.runs_kernel), COLUMN_AS("stock_note", stock.note),    \
        COLUMN_AS("floor_us", stock.floor_us)

/* What /api/v1 offers. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum route_kind {
    ROUTE_OBJECT,
    ROUTE_LIST, /* paged, and also CSV */
    ROUTE_FILE,
    ROUTE_ARCHIVE,
    ROUTE_VERDICTS, /* computed, as for `export`, so it has no query */
    ROUTE_COVERAGE, /* the same */
    ROUTE_RELEASE,  /* an object, which takes a model's gaps from the coverage */
};

/* The table ends with a NULL path. */
struct route {
    const char *path; /* "{name}" stands for a parameter */
    enum route_kind kind;
    const char *query;      /* of db/dashboard */
    const char *parameters; /* "a|b|c", apart from those of every list; may be NULL */
    const char *required;   /* one of them */
    bool marks_stale;       /* the query takes the release's stale environments */
    bool of_last_day;       /* unless "since" or "until" says otherwise */
    void (*finish_item)(json_t *item);
};

extern const struct route routes[];

/* All that the route takes after its '?', as "a|b|c". The caller frees. */
char *route_parameters(const struct route *route);

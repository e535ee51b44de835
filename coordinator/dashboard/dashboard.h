/* The dashboard's HTTP server (docs/dashboard.md). It answers on threads of its own. */
#pragma once

#include "common/base/error.h"

/* The texts must outlive the dashboard. */
struct dashboard_settings {
    const char *listen;        /* "HOST:PORT"; port 0 takes a free one */
    const char *token;         /* may be NULL on loopback */
    const char *allowed_hosts; /* NULL, or "name,name" */
};

struct dashboard;

/* Checks the settings and takes the port. The database is not touched yet. */
struct dashboard *dashboard_new(const struct dashboard_settings *settings, struct error *error);
/* Answers from this database from now on. One that is merely unavailable is no failure. */
MUST_CHECK bool dashboard_serve(struct dashboard *dashboard, const char *database,
                                struct error *error);
/* Whether a request has found the database gone, and none since has found it back. */
bool dashboard_lost_database(const struct dashboard *dashboard);
const char *dashboard_url(const struct dashboard *dashboard);
void dashboard_free(struct dashboard *dashboard);

/* The coordinator as a process: waiting for its turn, serving, and riding out outages. */
#pragma once

#include "common/base/error.h"

struct server_settings {
    const char *database; /* libpq's connection string */
    const char *endpoint;
    const char *keys_folder; /* NULL on loopback */
    double lease_seconds;
};

/* Serves until a stop signal (see `stop_signals_catch`). */
MUST_CHECK bool server_run(const struct server_settings *settings, struct error *error);

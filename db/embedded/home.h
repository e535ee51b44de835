/* The data folders in STATE/postgresql. New data is built in UNFINISHED, and one rename gives it
 * the name of its major version once it is whole. So a command that is killed at any point leaves
 * the data as it was or as it should be, and the next one discards the rest. */
#pragma once

#include "db/embedded/server.h"

#define UNFINISHED "new"
#define UPGRADE_DUMP "upgrade.sql"

struct embedded {
    struct server server;
    int major;     /* of the data in use; 0 while there is none */
    char data[16]; /* its folder's name */
};

/* Becomes a holder, with LOCK_CHANGE, and finds the data's server if one runs. `embedded_release`
 * follows, also on failure. */
MUST_CHECK bool home_enter(struct embedded *embedded, const char *state_folder,
                           struct error *error);
/* `programs_find`, with advice when it fails. */
MUST_CHECK bool home_find_programs(const struct embedded *embedded, int major,
                                   struct programs *programs, struct error *error);
/* Makes UNFINISHED, whose server has stopped, the data in use. */
MUST_CHECK bool home_adopt_unfinished(struct embedded *embedded, int major, struct error *error);
/* Stops what runs on UNFINISHED, and removes it and UPGRADE_DUMP. */
MUST_CHECK bool home_discard_unfinished(struct embedded *embedded, struct error *error);

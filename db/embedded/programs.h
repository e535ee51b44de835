/* Finding PostgreSQL's programs. */
#pragma once

#include "common/base/error.h"

struct programs {
    char *folder; /* holds `postgres` and `initdb`; the caller frees it */
    int major;
    bool bundled;
};

enum {
    PROGRAMS_PREFERRED = 0,
    PROGRAMS_NEWEST = -1,
};

/* `major` is a version or one of the above. In order of preference: the folders in
 * TUNEFLEET_POSTGRESQL, a bundle's, the distribution's from the newest down, and PATH. */
bool programs_find(int major, struct programs *found);

#define PROGRAMS_IN_BUNDLE "libexec/tunefleet/postgresql"
/* Copies the bundle's PostgreSQL and libraries to the same places below `folder`, since they find
 * each other by relative paths. */
MUST_CHECK bool programs_copy_bundle(const char *folder, struct error *error);

/* The user that PostgreSQL runs as: ours, unless we are root, which it refuses. */
#pragma once

#include "common/base/error.h"

#include <sys/types.h>

struct account {
    uid_t uid;
    gid_t gid;
};

/* For root: the owner of `data_folder` (may be missing), else "tunefleet", else "nobody". */
MUST_CHECK bool account_choose(const char *data_folder, struct account *account,
                               struct error *error);
/* For a child, after fork. */
bool account_become(const struct account *account);
/* Whether the account may enter a folder or run a program. */
bool account_reaches(const struct account *account, const char *path);
/* Creates the folder if it is missing, and makes it and its content private to the account. */
MUST_CHECK bool account_give_folder(const struct account *account, const char *path,
                                    struct error *error);

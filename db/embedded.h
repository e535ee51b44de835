/* The private PostgreSQL of a state folder, shared by the commands that hold it. */
#pragma once

#include "common/base/error.h"

struct embedded;

/* Whether the folder holds a database. Nothing is created. */
bool embedded_exists(const char *state_folder);
/* Creates the folder and the cluster, and starts the server, as needed. */
struct embedded *embedded_acquire(const char *state_folder, struct error *error);
/* The last holder stops the server. If it is killed instead, the server stops soon after. */
void embedded_release(struct embedded *embedded);
const char *embedded_uri(const struct embedded *embedded);
/* Where the psql and pg_dump of the server's version are, or NULL. The caller frees. */
char *embedded_programs_folder(const struct embedded *embedded);
/* A private folder with a path short enough for Unix sockets (names of up to 40 bytes), the same
 * for every holder. It is removed when the server stops. */
const char *embedded_socket_folder(const struct embedded *embedded);

/* Each of these takes effect whole or not at all, wherever it is interrupted. */

/* Writes the data to `file` as SQL, while other commands go on. */
MUST_CHECK bool embedded_backup(const char *state_folder, const char *file, struct error *error);
/* Gives a state that has no database the data of a backup. */
MUST_CHECK bool embedded_restore(const char *state_folder, const char *file, struct error *error);
/* Copies the data to the newest PostgreSQL on this host, and keeps the old copy. `*from` equals
 * `*to` when there is nothing newer. No command may hold the folder. */
MUST_CHECK bool embedded_upgrade(const char *state_folder, int *from, int *to, struct error *error);

/* A command's way to the service: through --coordinator, straight to --db, or to the embedded
 * database of --state, which runs for as long as any session holds it. */
#pragma once

#include "cli/options.h"

#include <jansson.h>

struct session;

/* Refuses a --release that belongs to another --device or --channel. */
struct session *session_open(const struct options *options, struct error *error);
/* Never through a coordinator: for the daemons, which speak to PostgreSQL themselves. */
struct session *session_open_database(const struct options *options, struct error *error);
void session_close(struct session *session);
/* libpq's connection string; NULL through a coordinator. */
const char *session_database(const struct session *session);
/* Runs an operation of coordinator/service. Takes over `arguments` (NULL: none), and adds
 * "channel" and, where given, "device" from the flags. Returns a new reference. */
json_t *session_call(struct session *session, const char *operation, json_t *arguments,
                     struct error *error);
/* The same in a session of its own. */
json_t *session_ask(const struct options *options, const char *operation, json_t *arguments,
                    struct error *error);
/* `session_ask`, whose answer is printed as JSON under --json, and else by `print`. */
MUST_CHECK bool session_show(const struct options *options, const char *operation,
                             json_t *arguments,
                             void (*print)(const json_t *answer, const struct options *options),
                             struct error *error);

/* The absolute path of --state or its default. The caller frees. */
char *session_state_folder(const struct options *options);

/* CURVE keys on disk. A keys folder is flat, so that it can be a Kubernetes Secret:
 * coordinator.key, and NAME.allow for each client. Clients hold NAME.key. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

enum {
    KEY_TEXT_SIZE = 41
}; /* Z85 */

struct key_pair {
    char public_key[KEY_TEXT_SIZE];
    char secret_key[KEY_TEXT_SIZE];
    char coordinator_key[KEY_TEXT_SIZE]; /* public; empty in the coordinator's own file */
};

MUST_CHECK bool key_read(const char *path, struct key_pair *pair, struct error *error);
MUST_CHECK bool keys_read_coordinator(const char *folder, struct key_pair *pair,
                                      struct error *error);
/* A new object {public key: {"name", "role"}}. A file that is damaged or closed to us allows
 * nobody. NULL if a passing fault, such as a lack of descriptors, may have hidden a key. */
json_t *keys_read_allowed(const char *folder);

/* Makes the folder and the coordinator's key, unless they exist. */
MUST_CHECK bool keys_prepare(const char *folder, bool *created, struct error *error);
/* Writes NAME.key and allows it. `role` is "worker" or "operator". */
MUST_CHECK bool keys_issue(const char *folder, const char *name, const char *role,
                           struct error *error);
MUST_CHECK bool keys_revoke(const char *folder, const char *name, struct error *error);

/* The proofs that are stored with a release. */
#pragma once

#include "cli/export/selection.h"

/* A new array of `struct proof`, the newest first. With targets, only those of their models. */
GPtrArray *proofs_fetch(struct session *session, const struct selection *selection,
                        struct error *error);

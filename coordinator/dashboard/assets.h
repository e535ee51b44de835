/* The files of web/, which are built into the binary. */
#pragma once

#include "coordinator/dashboard/reply.h"

/* `cached_etag` is the request's If-None-Match, or NULL. */
void assets_answer(const char *path, const char *cached_etag, struct reply *reply);

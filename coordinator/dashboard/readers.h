/* A few database connections, shared by the server's threads. */
#pragma once

#include "db/db.h"

struct readers;

struct readers *readers_new(void);
void readers_free(struct readers *readers);
/* Where new connections go. */
void readers_aim(struct readers *readers, const char *uri);
/* Whether the latest attempt to connect failed. */
bool readers_cut_off(const struct readers *readers);

typedef bool reader_work(struct db *db, void *context, struct error *error);
/* Runs `work` in a transaction, and again if its connection turns out to have died while idle. */
MUST_CHECK bool readers_run(struct readers *readers, reader_work *work, void *context,
                            struct error *error);

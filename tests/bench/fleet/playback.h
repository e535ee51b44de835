/* What a host would measure, and how long that would take, from recorded landscapes. */
#pragma once

#include "coordinator/replay/landscape.h"
#include "worker/task/task.h"

struct playback;

/* A host with an empty cache. Borrows the landscape, and only reads it. */
struct playback *playback_new(const struct landscape *landscape, unsigned compile_slots);
void playback_free(struct playback *playback);
/* What a runner would answer to the survey. */
json_t *playback_survey(const struct playback *playback, const Wire__Survey *survey);
/* Settles every order, books the compiles on the host's slots and the card's time in
 * `task->seconds`. Gives the time at which the task's last binary is ready. */
double playback_task(struct playback *playback, struct task *task, double now);

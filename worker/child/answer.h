/* Reading the status of a runner's answer, or of one of its parts. Each accepts any JSON. */
#pragma once

#include "common/kernel/trial.h"

/* An unknown or missing status counts as a crash. */
enum trial_status answer_status(const json_t *answer);
/* Borrowed; never NULL. */
const char *answer_message(const json_t *answer);
/* A copy of a message that is short and clean enough to send. The caller frees. */
char *answer_tidy_message(const char *message);

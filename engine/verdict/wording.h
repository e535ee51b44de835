/* A verdict in words and as JSON. The command line and the dashboard show the same sentences. */
#pragma once

#include "engine/verdict/verdict.h"

/* The arena owns what these three return. */

/* "Qwen3-8B-FP8 at tp 1: keep stock." */
const char *verdict_headline(const struct verdict *verdict, struct arena *arena);
/* The predicted change of a step; NULL if stock was not measured. */
const char *verdict_prediction(const struct verdict *verdict, struct arena *arena);
const char *verdict_part_sentence(const struct verdict_part *part, struct arena *arena);

/* "+12%" for a time that is longer than stock's, or "-" if either is unknown. */
const char *verdict_change(double time_us, double stock_us, struct arena *arena);

/* A new array, which docs/verdict.md describes. */
json_t *verdicts_json(const struct verdicts *verdicts);

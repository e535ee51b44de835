/* `doctor --report`: short fixed campaigns on one card, and which of our assumptions they bore out.
 */
#pragma once

#include "cli/options.h"

#include <jansson.h>

/* Adds "campaigns" and "assumptions" to a doctor's report, for the first of its cards. */
MUST_CHECK bool card_report_extend(json_t *report, const struct options *options,
                                   struct error *error);

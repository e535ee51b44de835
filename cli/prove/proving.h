/* Comparing real servers, for `prove` and the end of `tune --prove`. */
#pragma once

#include "cli/export/selection.h"

/* --arms --users --rounds --input-tokens --output-tokens --sharing --log-dir --start-timeout
 * --round-timeout */
extern const struct option_spec prove_options[];

/* Refuses (ERROR_INPUT) what would fail later: bad flags, no vLLM, too few cards. */
MUST_CHECK bool prove_check(const struct options *options, struct error *error);
/* Measures the selection's one model, stores the proof and, unless --json, prints it. `*document`
 * gets it as JSON, also when false is returned because the release is slower. */
MUST_CHECK bool prove_selection(struct session *session, const struct options *options,
                                const struct selection *selection, json_t **document,
                                struct error *error);

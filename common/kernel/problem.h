/* For kernel.c: the part of a manifest that declares its problems. */
#pragma once

#include "common/kernel/kernel.h"

/* Also turns defaults that were written in quotes into integers. */
MUST_CHECK bool problem_check_manifest(const json_t *manifest, struct error *error);

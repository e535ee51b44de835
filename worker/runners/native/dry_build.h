/* Machine code for an Intel card that need not be present, built as the compile pool builds it. */
#pragma once

#include "common/base/error.h"

/* Builds the default config and a seeded sample of `count` others that a search could try on `cell`
 * (see inspect.h), and prints what each binary needs. Fails at the first that does not compile. */
MUST_CHECK bool dry_build(const char *kernel, const char *pci_id, const char *count,
                          const char *cell, struct error *error);

/* Prints the DPAS and all instructions of the inner loop of code that another compiler made. */
MUST_CHECK bool inner_loop_print(const char *path, struct error *error);

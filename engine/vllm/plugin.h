/* The plugin as files: a package with its tables, and the metadata by which vLLM finds it. Both lie
 * in a "site", which is any folder on the server's Python path. */
#pragma once

#include "common/base/error.h"

#define PLUGIN_PACKAGE "tunefleet_plugin"
#define PLUGIN_METADATA PLUGIN_PACKAGE "-1.dist-info"
/* With the value "off", an installed plugin does nothing. */
#define PLUGIN_VARIABLE "TUNEFLEET_PLUGIN"

/* Whether vLLM would find a plugin in the site, which may be NULL. */
bool plugin_present(const char *site);
/* Writes the code and the metadata. The tables go into PLUGIN_PACKAGE. */
MUST_CHECK bool plugin_write(const char *site, struct error *error);
/* Writes it if its folder has a table, and otherwise removes it. */
MUST_CHECK bool plugin_follow_tables(const char *site, struct error *error);

/* Where the program's own files are, in a build tree, an installation or a bundle.
 * The caller frees each result. */
#pragma once

char *paths_self(void);
/* "kernels", "models", "inspector" or "runners/triton". */
char *paths_data(const char *name);
/* A helper program or folder, such as "tunefleet-native", or a bundle's "postgresql/bin". */
char *paths_helper(const char *name);
/* $XDG_STATE_HOME/tunefleet; /var/lib/tunefleet for root, whose home PostgreSQL cannot enter. */
char *paths_default_state(void);

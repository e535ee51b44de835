/* The times that an export's manifest gives for one of its files, for `import`. */
#pragma once

#include "common/base/text.h"
#include "engine/manifest.h"

/* A new array as the `import` operation takes it, or NULL if the manifest is not about these
 * bytes. */
json_t *exported_times(const struct manifest *manifest, const char *name,
                       const struct text *content);

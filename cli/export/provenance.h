/* What a folder's manifest says of a release. */
#pragma once

#include "common/release/release.h"
#include "engine/manifest.h"

/* The record of a file that is written as `content`. It borrows from the release and the arena. */
struct manifest_record provenance_of_file(const struct release *release,
                                          const struct release_file *file, const char *content,
                                          struct arena *arena);
/* Names the release at the top of the manifest, and lists the environments of its entries. */
void provenance_of_folder(struct manifest *manifest, const struct release *release);

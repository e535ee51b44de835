/* --container. */
#pragma once

#include "common/base/error.h"
#include "engine/vllm/container.h"

MUST_CHECK bool container_check(const char *image, struct error *error);
/* Writes the layer and the script, and keeps a copy of a user's file of either name. */
MUST_CHECK bool container_write(const char *folder, const char *image, struct error *error);

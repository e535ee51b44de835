/* Two ways to get a folder's files into a vLLM container. */
#pragma once

#include "common/base/error.h"

#define CONTAINER_FILE "Containerfile"
#define CONTAINER_MOUNTS "mounts.sh"

MUST_CHECK bool container_check(const char *image, struct error *error);
/* Writes a layer on `image`, and a script that runs the image with the files mounted. Both take
 * whatever config files the folder holds when they are used. */
MUST_CHECK bool container_write(const char *folder, const char *image, struct error *error);

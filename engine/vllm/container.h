/* Two ways to get a folder's files into a vLLM image. Both take whatever config files the folder
 * holds when they are used. The caller frees each text. */
#pragma once

#include <stdbool.h>

#define CONTAINER_FILE "Containerfile"
#define CONTAINER_MOUNTS "mounts.sh"
/* Both texts hold this. */
#define CONTAINER_MARK "# Written by tunefleet export."

/* A layer on the image. COPY cannot be conditional, so it must be told of the plugin. */
char *vllm_container_layer(const char *image, bool with_plugin);
/* A script that runs the image with the files mounted. */
char *vllm_container_mounts(const char *image);

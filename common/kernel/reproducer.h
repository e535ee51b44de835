/* The command that runs a failed trial again: its config, on its cell alone, with its inputs. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct reproducer {
    const char *kernel; /* a name or a folder */
    json_t *problem, *config;
    int64_t batch, seed;
};

/* The caller frees. */
char *reproducer_command(const struct reproducer *trial);

/* Checks of one entry: settings that cannot launch, give wrong numbers or do not run as written. */
#pragma once

#include "engine/config_file.h"

struct entry_check {
    struct config_file *file;
    int64_t batch;
    json_t *clean; /* the settings that passed, normalised */
    bool usable;
};

enum value_rule {
    VALUE_TILE, /* a side of a matrix product's tile */
    VALUE_POWER_OF_TWO,
    VALUE_POSITIVE,
    VALUE_COUNT,
    VALUE_GRF_MODE,
};

#define LAUNCH_REPORT(check, severity, code, ...)                                                  \
    config_file_report((check)->file, severity, code, (check)->batch, __VA_ARGS__)
/* Reports an error that makes the entry unusable. */
#define LAUNCH_REJECT(check, code, ...)                                                            \
    ((check)->usable = false, LAUNCH_REPORT(check, SEVERITY_ERROR, code, __VA_ARGS__))

struct entry_check launch_begin(struct config_file *file, int64_t batch);
/* The normalised entry, or NULL if it is unusable. */
json_t *launch_end(struct entry_check *check);

void launch_check_value(struct entry_check *check, const char *key, enum value_rule rule,
                        const json_t *value);
/* A key of an entry that is passed whole to a GEMM's launch. */
void launch_check_setting(struct entry_check *check, const char *key, const json_t *value);
/* `remark` ends the message. */
void launch_require(struct entry_check *check, const json_t *entry, const char *key,
                    const char *remark);
/* A K tile that straddles two quantisation blocks gets the scales of one. */
void launch_check_k_tile(struct entry_check *check, int64_t block_k, const char *kernel);
/* For a launcher that picks out the keys that it knows. */
void launch_report_ignored(struct entry_check *check, const char *key);

#define LAUNCH_GEMM_TILES ((const char *[]){"BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K"})
/* Warns if the card is known and cannot hold the tiles. `tiles` are the keys of the M, N and K
 * sides, and the bytes are those of one input and of one weight. */
void launch_check_shared_memory(struct entry_check *check, const char *const tiles[3],
                                int input_bytes, int weight_bytes);

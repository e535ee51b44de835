/* The grammar of vLLM's file names: sizes and words, as NAME=VALUE between commas. */
#pragma once

#include "common/base/text.h"
#include "engine/config_file.h"

/* Each takes what is at the cursor and moves past it, or returns false. */
bool name_take(const char **cursor, const char *literal);
bool name_take_size(const char **cursor, const char *prefix, int64_t *size);
/* `word` has room for a whole file name. */
bool name_take_word(const char **cursor, const char *prefix, char *word);
/* Copies a name of at most LAYOUT_MAX_FILE_NAME bytes without its ".json". */
void name_stem(const struct file_name *name, char stem[LAYOUT_MAX_FILE_NAME + 1]);

/* A layout's `parse_name` for names that end with their device. */
const char *name_parse_last_device(struct file_name *name);

/* The problem's size under `key`. Fails if it has none. */
MUST_CHECK bool name_add_size(struct text *name, const char *prefix, const json_t *problem,
                              const char *key, struct error *error);
MUST_CHECK bool name_add_block(struct text *name, const json_t *problem, struct error *error);
/* Hands over the name with ".json" added, or NULL unless `ok`. */
char *name_finish(struct text *name, bool ok);

/* What dense and MoE names have in common. Text that the name lacks is empty, and a number is 0. */
struct gemm_name {
    int64_t sizes[2]; /* N and K, or E and N */
    int64_t block_n, block_k;
    char device[LAYOUT_MAX_FILE_NAME + 1];
    char dtype[LAYOUT_MAX_FILE_NAME + 1];
    char backend[LAYOUT_MAX_FILE_NAME + 1]; /* "flydsl": not a Triton kernel's file */
    bool spaced_block;                      /* SGLang's "[128, 128]" */
    bool per_channel;                       /* SGLang's ",per_channel_quant=True" */
};

/* `first` and `second` stand before the sizes. Returns what was expected where the stem goes
 * astray, or NULL. */
const char *gemm_name_parse(const char *stem, const char *first, const char *second,
                            struct gemm_name *name);
/* Reports SGLang's spellings. */
void gemm_name_lint(struct config_file *file, const struct gemm_name *name);
/* Fails, and says why, if the name is of another kernel or of a type that is not `known`. */
MUST_CHECK bool gemm_name_tunable(const struct gemm_name *name, bool known, struct error *error);

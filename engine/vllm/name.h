/* The names of config files. */
#pragma once

#include "engine/vllm/device.h"

#include <stdint.h>

enum {
    VLLM_MAX_FILE_NAME = 255
};

/* The file that holds `problem` (docs/runners.md) under a manifest's export rule: "vllm-dense",
 * "vllm-moe", or "tunefleet", which gives "kernel=KERNEL," and every field of the problem. vLLM's
 * names omit some fields, so problems can share one. The result has no '/'. The caller frees. */
char *vllm_file_name(const char *rule, const char *kernel, const json_t *problem,
                     const char *reported_device, struct error *error);

enum vllm_file_kind {
    VLLM_FILE_DENSE,
    VLLM_FILE_MOE,
    VLLM_FILE_TUNEFLEET, /* of its fields, only `kernel` and `device` are read */
};

/* Text that the name lacks is empty, and a number is 0. */
struct vllm_name {
    enum vllm_file_kind kind;
    int64_t experts, n, k;
    int64_t block_n, block_k;
    char device[VLLM_MAX_FILE_NAME + 1];
    char dtype[VLLM_MAX_FILE_NAME + 1];
    char kernel[VLLM_MAX_FILE_NAME + 1];
    char backend[VLLM_MAX_FILE_NAME + 1]; /* "flydsl": not a Triton kernel's file */
    bool down;                            /* tunes only the second GEMM of an MoE layer */
    bool spaced_block;                    /* SGLang's "[128, 128]" */
    bool per_channel;                     /* SGLang's ",per_channel_quant=True" */
};

/* Parses a name without folders. */
MUST_CHECK bool vllm_name_parse(const char *file_name, struct vllm_name *name, struct error *error);
/* A new object with the problem fields that a dense or MoE name shows: N, K, block_n and block_k;
 * or E, N, quant, block_n and block_k. Fails if no kernel of ours reads such a file. */
json_t *vllm_name_problem(const struct vllm_name *name, struct error *error);

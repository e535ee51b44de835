/* Asking the user's vLLM for a model's layers. It builds the model on the meta device, in a child
 * (inspector/main.py), so neither weights nor a card are needed. */
#pragma once

#include "common/model/model.h"
#include "engine/vllm/install.h"

struct question {
    const struct model_source *source;
    int64_t tp;
    bool ep;

    /* The answer: a model or a failure, or neither where this Python cannot import vLLM. */
    struct model *model;
    char *failure;
    char *draft_failure; /* why the model lacks its draft layers */
    bool stand_in;       /* no such card is here, so the kernel classes are a guess */
    int64_t token_budget;
};

struct inquiry {
    const struct vllm_install *vllm;
    const char *platform;           /* NULL: that of the card that is here */
    const char *const *serve_flags; /* ends with NULL */
    const char *dtype;              /* NULL: the model's */
    bool trust_remote_code;
};

/* Answers all the questions with one child. */
MUST_CHECK bool inquiry_run(const struct inquiry *inquiry, struct question *questions, size_t count,
                            struct error *error);
/* Frees its answer. */
void question_free(struct question *question);

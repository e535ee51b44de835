/* The part of a decoder layer that works on each token alone: an MLP, or experts. */
#pragma once

#include "common/model/builder.h"

/* What a family calls these modules and their sizes. Each text may list alternatives ("a|b"). */
struct feed_forward {
    const char *mlp, *mlp_width;
    const char *moe, *expert_width;    /* `moe` holds "experts"; NULL in a family without them */
    const char *shared, *shared_width; /* without that key, whole experts are counted */
    bool bias;
    bool ungated;
};

/* `times` as wide as the config says. */
void feed_forward_mlp(struct builder *builder, const struct feed_forward *style, int64_t times);
/* The routed experts alone, and with any shared expert and latent projections. */
void feed_forward_routed(struct builder *builder, const struct feed_forward *style);
void feed_forward_experts(struct builder *builder, const struct feed_forward *style);
/* Experts if the config gives this layer any, and else an MLP. */
void feed_forward_add(struct builder *builder, const struct feed_forward *style);

/* The part of a decoder layer that mixes tokens: attention, or what stands in its place. */
#pragma once

#include "common/model/builder.h"

void mixer_grouped_attention(struct builder *builder);
void mixer_latent_attention(struct builder *builder);
/* Gemma 4's, whose global layers have wider heads. */
void mixer_gemma_attention(struct builder *builder);
/* Full attention in some layers, and gated linear attention in the rest. */
void mixer_hybrid_attention(struct builder *builder);
/* Mamba-2, in the module `parent`. */
void mixer_mamba(struct builder *builder, const char *parent, const char *state_dtype);
/* The same for attention that has another name than "self_attn". */
void mixer_attention_in(struct builder *builder, const char *parent);
/* Whichever of these the keys describe for this layer. Counts a layer that is none of them. */
void mixer_usual(struct builder *builder);

/* What `tune` says of its targets (see targets.h) before it starts. */
#pragma once

#include <jansson.h>

/* A new string: the campaign's name, after its models, or else its kernels and shapes. */
json_t *announcement_name(const json_t *targets);
/* Logs whether vLLM can reach each layer's kernel, and how much there is to tune. */
void announcement_log(const json_t *targets);

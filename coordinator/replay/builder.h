/* Collects the rows of landscape files, whose space is known only after the last. */
#pragma once

#include "common/base/text.h"
#include "coordinator/replay/landscape.h"

struct builder;

struct builder *builder_new(void);
void builder_free(struct builder *builder);

/* Names the parameters of the rows that follow. Every file must have the same set. */
MUST_CHECK bool builder_begin(struct builder *builder, const char *const *names, size_t count,
                              struct error *error);
/* `shape` is N, K and M; `values` follow the order of the names; `row->config` is ignored. */
/* `binary` is equal for cells that share their binaries. 0 leaves that to the rule of a GEMM. */
MUST_CHECK bool builder_add(struct builder *builder, const int64_t shape[3], size_t binary,
                            const char *const *values, const struct landscape_row *row,
                            struct error *error);
/* The builder must still be freed. */
struct landscape *builder_finish(struct builder *builder, struct error *error);

/* The two formats. The CSV reader overwrites the text. */
MUST_CHECK bool builder_read_csv(struct builder *builder, char *text, struct error *error);
MUST_CHECK bool builder_read_t4(struct builder *builder, const struct text *text,
                                struct error *error);

/* A proof in words and tables, for a terminal and for a report. */
#pragma once

#include "common/base/text.h"
#include "common/proof/proof.h"

void proof_print(const struct proof *proof);
/* Adds text so that none of it is taken for markup. */
typedef void markdown_writer(struct text *page, const char *text);
void proof_add_markdown(struct text *page, const struct proof *proof, markdown_writer *add_escaped);

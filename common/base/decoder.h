/* Turns bytes into UTF-8 without a BOM, piece by piece. All text from users comes through here. */
#pragma once

#include "common/base/text.h"

#include <glib.h>

/* Starts zeroed. */
struct decoder {
    const char *encoding;
    GIConv converter; /* NULL for UTF-8 */
    struct text rest; /* the start of a character that the last piece cut */
    bool damaged;
};

/* Appends to `output`, and skips broken characters. The first piece shows the encoding, so it must
 * have four bytes or be the only one. */
void decoder_add(struct decoder *decoder, const char *bytes, size_t length, struct text *output);
/* Frees the decoder. False if any bytes were skipped or left over. */
bool decoder_finish(struct decoder *decoder);

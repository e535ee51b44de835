#include "common/base/decoder.h"

#include "common/base/files.h"
#include "common/base/memory.h"

#include <errno.h>
#include <string.h>

const char *file_detect_encoding(const void *start, size_t length, size_t *bom_length) {
    /* Our files start with ASCII, so without a mark the zeros among the first four bytes tell. */
    static const struct {
        const char *name, *bom;
        size_t bom_length;
        unsigned zeros;
    } encodings[] = {{"UTF-32LE", "\xff\xfe\0\0", 4, 0x7},
                     {"UTF-32BE", "\0\0\xfe\xff", 4, 0xe},
                     {"UTF-16LE", "\xff\xfe", 2, 0x5},
                     {"UTF-16BE", "\xfe\xff", 2, 0xa},
                     {"UTF-8", "\xef\xbb\xbf", 3, 0}};
    unsigned zeros = 0;
    for (size_t i = 0; length >= 4 && i < 4; i++)
        zeros = zeros << 1 | (((const char *)start)[i] == 0);
    for (size_t i = 0; i < ARRAY_LENGTH(encodings); i++) {
        size_t mark = encodings[i].bom_length;
        *bom_length = length >= mark && memcmp(start, encodings[i].bom, mark) == 0 ? mark : 0;
        if (*bom_length || zeros == encodings[i].zeros)
            return encodings[i].name;
    }
    return "UTF-8";
}

static void convert(struct decoder *decoder, struct text *output) {
    char *input = decoder->rest.data;
    size_t left = decoder->rest.length;
    for (int fault = E2BIG; fault == E2BIG || (fault == EILSEQ && left >= 4);) {
        /* Skipping four bytes of a broken character keeps UTF-16 and UTF-32 in step. */
        if (fault == EILSEQ)
            input += 4, left -= 4, decoder->damaged = true;
        char converted[1 << 16], *end = converted;
        size_t room = sizeof converted;
        fault = g_iconv(decoder->converter, &input, &left, &end, &room) == (size_t)-1 ? errno : 0;
        text_add(output, converted, (size_t)(end - converted));
    }
    memmove(decoder->rest.data, input, decoder->rest.length = left);
}

void decoder_add(struct decoder *decoder, const char *bytes, size_t length, struct text *output) {
    size_t mark = 0;
    if (!decoder->encoding) {
        decoder->encoding = file_detect_encoding(bytes, length, &mark);
        if (!text_equal(decoder->encoding, "UTF-8"))
            decoder->converter = g_iconv_open("UTF-8", decoder->encoding);
        if ((intptr_t)decoder->converter == -1)
            decoder->converter = NULL, decoder->damaged = true;
    }
    text_add(decoder->converter ? &decoder->rest : output, bytes + mark, length - mark);
    if (decoder->converter)
        convert(decoder, output);
}

bool decoder_finish(struct decoder *decoder) {
    bool whole = !decoder->damaged && !decoder->rest.length;
    if (decoder->converter)
        g_iconv_close(decoder->converter);
    text_free(&decoder->rest);
    return whole;
}

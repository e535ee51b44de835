/* An answer, before it is HTTP. */
#pragma once

#include "common/base/hash.h"
#include "common/base/text.h"

enum status {
    STATUS_OK = 200,
    STATUS_NOT_MODIFIED = 304,
    STATUS_BAD_REQUEST = 400,
    STATUS_NO_TOKEN = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_BAD_METHOD = 405,
    STATUS_FAULT = 500,
    STATUS_UNAVAILABLE = 503,
};

/* Starts zeroed. */
struct reply {
    enum status status;
    const char *type;
    struct text body;
    char *disposition;             /* of a download */
    char etag[HASH_TEXT_SIZE + 2]; /* empty: not to be cached */
};

/* Appends a value as every reply writes it. */
void reply_add_json(struct text *text, const json_t *value);
void reply_json(struct reply *reply, const json_t *value);
/* Replaces the reply by {"error": message, "parameter": name}. `parameter` may be NULL. Returns
 * false. */
bool reply_error(struct reply *reply, enum status status, const char *parameter, const char *format,
                 ...) PRINTF_LIKE(4, 5);
/* Makes the body a file to save. */
void reply_download(struct reply *reply, const char *type, const char *file_name);
void reply_clear(struct reply *reply);

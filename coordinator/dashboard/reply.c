#include "coordinator/dashboard/reply.h"

#include "common/base/json.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The database keeps figures as `real`, whose digits this keeps without inventing more. */
static const size_t JSON_FORMAT = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(9);

static int add_bytes(const char *bytes, size_t length, void *text) {
    text_add(text, bytes, length);
    return 0;
}

void reply_add_json(struct text *text, const json_t *value) {
    json_dump_callback(value, add_bytes, text, JSON_FORMAT);
}

void reply_json(struct reply *reply, const json_t *value) {
    reply->status = STATUS_OK;
    reply->type = "application/json";
    reply_add_json(&reply->body, value);
    text_add(&reply->body, "\n", 1);
}

bool reply_error(struct reply *reply, enum status status, const char *parameter, const char *format,
                 ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    json_t *body = json_pack("{so}", "error", json_text(message));
    if (parameter)
        json_object_set_new(body, "parameter", json_text(parameter));
    reply_clear(reply);
    reply_json(reply, body);
    reply->status = status;
    json_decref(body);
    return false;
}

void reply_download(struct reply *reply, const char *type, const char *file_name) {
    struct text disposition = {0};
    text_printf(&disposition, "attachment; filename*=UTF-8''");
    for (const unsigned char *at = (const unsigned char *)file_name; *at; at++)
        text_printf(&disposition, isalnum(*at) || strchr("-_.", *at) ? "%c" : "%%%02X", *at);
    reply->status = STATUS_OK;
    reply->type = type;
    reply->disposition = text_take(&disposition);
}

void reply_clear(struct reply *reply) {
    text_free(&reply->body);
    free(reply->disposition);
    *reply = (struct reply){0};
}

#include "proto/message.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A two-byte submessage decodes to a whole struct, so the size limit alone bounds nothing. */
    DECODED_MAX_BYTES = 4 * MESSAGE_MAX_BYTES,
    BLOCK_BYTES = 16 << 10,
    TEXT_MAX_BYTES = 64 << 10,
    MAX_SAMPLES = 10000,
    MAX_CARDS = 256,
};

/* Figures are stored as PostgreSQL's `real`, which refuses values outside its range. */
static const double LARGEST_FIGURE = 1e30, SMALLEST_FIGURE = 1e-30;

struct block {
    struct block *previous;
    size_t size, used;
    max_align_t bytes[];
};

struct arena {
    struct block *newest;
    size_t total;
};

static void *arena_allocate(void *context, size_t size) {
    struct arena *arena = context;
    if (size > DECODED_MAX_BYTES)
        return NULL;
    size = (size + 15) & ~(size_t)15;
    struct block *block = arena->newest;
    if (!block || block->size - block->used < size) {
        size_t block_size = size > BLOCK_BYTES ? size : BLOCK_BYTES;
        arena->total += block_size;
        if (arena->total > DECODED_MAX_BYTES)
            return NULL;
        /* Zeroed: protobuf-c before 1.5.1 can leave a pointer uninitialised. */
        block = xcalloc(1, sizeof *block + block_size);
        *block = (struct block){arena->newest, block_size, 0};
        arena->newest = block;
    }
    block->used += size;
    return (char *)block->bytes + block->used - size;
}

static void arena_keep(void *context, void *memory) {
    (void)context, (void)memory;
}

void message_free(struct message *message) {
    for (struct block *block = message->memory, *previous; block; block = previous) {
        previous = block->previous;
        free(block);
    }
    message->memory = NULL;
    message->envelope = NULL;
}

static bool check_fields(ProtobufCMessage *message, size_t *room, struct error *error);

static bool check_string(const char *name, const char *text, size_t *room, struct error *error) {
    size_t length = strlen(text);
    if (!text_is_utf8(text, length))
        return error_set(error, ERROR_INPUT, "is not UTF-8");
    if (!text_ends_with(name, "_json"))
        return length <= TEXT_MAX_BYTES || text_equal(name, "answer") ||
               error_set(error, ERROR_INPUT, "is too long");
    json_t *value = json_parse_within(text, length, room, error);
    bool ok = value && (json_is_object(value) || error_set(error, ERROR_INPUT, "is no object"));
    json_decref(value);
    return ok;
}

static bool check_value(const ProtobufCFieldDescriptor *field, void *values, size_t index,
                        size_t *room, struct error *error) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE: {
        ProtobufCMessage *inner = ((ProtobufCMessage **)values)[index];
        return !inner || check_fields(inner, room, error);
    }
    case PROTOBUF_C_TYPE_STRING: {
        const char *text = ((char **)values)[index];
        return !text || check_string(field->name, text, room, error);
    }
    case PROTOBUF_C_TYPE_DOUBLE: {
        double *figure = (double *)values + index;
        if (fabs(*figure) < SMALLEST_FIGURE)
            *figure = 0;
        if (!isfinite(*figure))
            return error_set(error, ERROR_INPUT, "is not finite");
        /* A runner's absurd figure is to fail its trial, and not the worker that passed it on. */
        *figure = fmax(fmin(*figure, LARGEST_FIGURE), -LARGEST_FIGURE);
        return true;
    }
    case PROTOBUF_C_TYPE_UINT32:
        return ((uint32_t *)values)[index] <= INT32_MAX ||
               error_set(error, ERROR_INPUT, "is too large");
    case PROTOBUF_C_TYPE_UINT64:
        return ((uint64_t *)values)[index] <= INT64_MAX || text_equal(field->name, "seed") ||
               error_set(error, ERROR_INPUT, "is too large");
    default:
        return true;
    }
}

/* Walks the descriptors, so that a field added later is checked too. All of a message's JSON
 * shares `room`, since its receiver may hold all of it at once. */
static bool check_fields(ProtobufCMessage *message, size_t *room, struct error *error) {
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        void *values = (char *)message + field->offset;
        const void *quantifier = (char *)message + field->quantifier_offset;
        size_t count = 1;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            count = *(const size_t *)quantifier;
            values = *(void **)values;
        } else if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
            count = *(const uint32_t *)quantifier == field->id;
        }
        for (size_t index = 0; index < count; index++) {
            if (!check_value(field, values, index, room, error))
                return error_prefix(error, "%s", field->name);
        }
    }
    return true;
}

static bool check_task(const Wire__Task *task, struct error *error) {
    for (size_t i = 0; i < task->n_orders; i++) {
        const Wire__Order *order = task->orders[i];
        if (order->cell >= task->n_cells || order->samples > MAX_SAMPLES ||
            (order->has_config && order->config >= task->n_configs_json))
            return error_set(error, ERROR_INPUT, "order %zu is out of range", i);
    }
    return true;
}

static bool check_trial(const Wire__Trial *trial, struct error *error) {
    enum trial_status status;
    if (!trial_status_parse(trial->status, &status))
        return error_set(error, ERROR_INPUT, "unknown trial status");
    bool ok = trial->n_samples_us <= MAX_SAMPLES;
    for (size_t i = 0; i < trial->n_samples_us; i++)
        ok = ok && trial->samples_us[i] > 0;
    return ok || error_set(error, ERROR_INPUT, "a trial takes up to %d samples, each above zero",
                           MAX_SAMPLES);
}

/* A map's entries may lack their key. */
#define ALL_KEYED(owner, keyed)                                                                    \
    for (size_t entry = 0; entry < (owner)->n_seconds; entry++)                                    \
    (keyed) = (keyed) && (owner)->seconds[entry]->key

static bool check_body(const Wire__Envelope *envelope, struct error *error) {
    bool keyed = true;
    switch (envelope->body_case) {
    case WIRE__ENVELOPE__BODY__NOT_SET:
        return error_set(error, ERROR_INPUT, "a kind of message that this version does not know");
    case WIRE__ENVELOPE__BODY_HELLO:
        return envelope->hello->n_cards <= MAX_CARDS ||
               error_set(error, ERROR_INPUT, "more than %d cards", MAX_CARDS);
    case WIRE__ENVELOPE__BODY_TASK:
        return check_task(envelope->task, error);
    case WIRE__ENVELOPE__BODY_OFFER:
        ALL_KEYED(envelope->offer, keyed);
        break;
    case WIRE__ENVELOPE__BODY_RESULT:
        for (size_t i = 0; i < envelope->result->n_trials; i++) {
            if (!check_trial(envelope->result->trials[i], error))
                return false;
        }
        ALL_KEYED(envelope->result, keyed);
        break;
    default:
        break;
    }
    return keyed || error_set(error, ERROR_INPUT, "seconds without a name");
}

bool message_decode(struct message *message, const void *bytes, size_t length,
                    struct error *error) {
    *message = (struct message){0};
    if (length > MESSAGE_MAX_BYTES)
        return error_set(error, ERROR_INPUT, "the message is over the size limit");
    struct arena arena = {0};
    ProtobufCAllocator allocator = {arena_allocate, arena_keep, &arena};
    Wire__Envelope *envelope = wire__envelope__unpack(&allocator, length, bytes);
    message->envelope = envelope;
    message->memory = arena.newest;

    /* The version comes first, so it shows even when the rest no longer decodes. */
    const uint8_t *start = bytes;
    unsigned version = envelope                      ? envelope->version
                       : length > 1 && start[0] == 8 ? start[1]
                                                     : PROTOCOL_VERSION;
    bool refusal = envelope && envelope->body_case == WIRE__ENVELOPE__BODY_REFUSAL;
    if (version != PROTOCOL_VERSION && !refusal)
        error_set(error, ERROR_INPUT,
                  "protocol version mismatch: got %u, and this side speaks %d; upgrade the older",
                  version, PROTOCOL_VERSION);
    else if (!envelope)
        error_set(error, ERROR_INPUT, "malformed message");
    else if (check_fields(&envelope->base, &(size_t){json_room(length)}, error) &&
             check_body(envelope, error))
        return true;
    else
        error_prefix(error, "malformed message");
    message_free(message);
    return false;
}

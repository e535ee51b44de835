/* Envelopes, made from the protocol's descriptors so that a field added later is fuzzed too. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/kernel/trial.h"
#include "proto/message.h"
#include "tests/readers/fuzz.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void add_varint(struct text *bytes, uint64_t value) {
    do {
        text_add(bytes, &(uint8_t){(value & 0x7f) | (value > 0x7f ? 0x80 : 0)}, 1);
        value >>= 7;
    } while (value);
}

static void add_fields(struct rng *rng, const ProtobufCMessageDescriptor *type, struct text *bytes);

static void add_string(struct rng *rng, const char *name, struct text *bytes) {
    text_printf(bytes, "%s", text_ends_with(name, "_json") ? "{\"N\":[1,{\"a\":\"b\"}]}" : "ok");
    if (!rng_below(rng, 32))
        mutate_bytes(rng, bytes, "[\n{\"a\":");
}

static void add_field(struct rng *rng, const ProtobufCFieldDescriptor *field, struct text *bytes) {
    static const double figures[] = {0, -1, 1e-300, 1e300, INFINITY, NAN};
    static const uint64_t integers[] = {1, 2, 10001, INT32_MAX, UINT32_MAX, UINT64_MAX};
    bool odd = !rng_below(rng, 16);
    uint64_t tag = (uint64_t)field->id << 3;
    if (field->type == PROTOBUF_C_TYPE_DOUBLE) {
        bool packed = field->label == PROTOBUF_C_LABEL_REPEATED && rng_below(rng, 2);
        add_varint(bytes, tag | (packed ? PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED
                                        : PROTOBUF_C_WIRE_TYPE_64BIT));
        if (packed)
            add_varint(bytes, sizeof(double));
        text_add(bytes, &(double){odd ? PICK(rng, figures) : 1.5}, sizeof(double));
    } else if (field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_STRING) {
        struct text inner = {0};
        text_add(&inner, "", 0);
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
            add_fields(rng, field->descriptor, &inner);
        else
            add_string(rng, field->name, &inner);
        add_varint(bytes, tag | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
        add_varint(bytes, inner.length);
        text_add(bytes, inner.data, inner.length);
        text_free(&inner);
    } else {
        add_varint(bytes, tag);
        add_varint(bytes, odd ? PICK(rng, integers) : 0);
    }
}

/* A single field that comes twice makes the decoder merge the two. */
static void add_fields(struct rng *rng, const ProtobufCMessageDescriptor *type,
                       struct text *bytes) {
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        bool plain = field->label == PROTOBUF_C_LABEL_REQUIRED && rng_below(rng, 64);
        for (uint64_t count = plain ? 1 : rng_below(rng, 3); count; count--)
            add_field(rng, field, bytes);
    }
}

static void check_body(const Wire__Envelope *envelope) {
    const Wire__Task *task =
        envelope->body_case == WIRE__ENVELOPE__BODY_TASK ? envelope->task : NULL;
    for (size_t i = 0; task && i < task->n_orders; i++) {
        const Wire__Order *order = task->orders[i];
        assert(order->cell < task->n_cells);
        assert(!order->has_config || order->config < task->n_configs_json);
    }
    const Wire__Result *result =
        envelope->body_case == WIRE__ENVELOPE__BODY_RESULT ? envelope->result : NULL;
    for (size_t i = 0; result && i < result->n_trials; i++) {
        const Wire__Trial *trial = result->trials[i];
        enum trial_status status;
        assert(trial_status_parse(trial->status, &status) && isfinite(trial->error));
        for (size_t sample = 0; sample < trial->n_samples_us; sample++)
            assert(trial->samples_us[sample] > 0 && isfinite(trial->samples_us[sample]));
    }
}

/* Whatever is taken has every required field, and packing it reads all that it points to. */
static void check_envelope(const Wire__Envelope *envelope) {
    assert(protobuf_c_message_check(&envelope->base));
    check_body(envelope);
    uint8_t *bytes = xcalloc(wire__envelope__get_packed_size(envelope) + 1, 1);
    wire__envelope__pack(envelope, bytes);
    free(bytes);
}

bool fuzz_wire(struct rng *rng) {
    const ProtobufCMessageDescriptor *type = &wire__envelope__descriptor;
    struct text bytes = {0};
    add_varint(&bytes, type->fields[0].id << 3);
    add_varint(&bytes, PROTOCOL_VERSION);
    const ProtobufCFieldDescriptor *body = &type->fields[1 + rng_below(rng, type->n_fields - 1)];
    do
        add_field(rng, rng_below(rng, 8) ? body : &type->fields[rng_below(rng, type->n_fields)],
                  &bytes);
    while (!rng_below(rng, 4));
    if (rng_below(rng, 2))
        mutate_bytes(rng, &bytes, "\x08\n\x0a\n\x12\x02\n\x80\n\xff\xff\xff\xff\x0f\n\x0b\n\x7d");
    /* An exact copy, so that a read past the end meets the sanitizer. */
    char *exact = xcalloc(bytes.length ? bytes.length : 1, 1);
    memcpy(exact, bytes.data, bytes.length);
    struct message message;
    struct error error = {0};
    bool taken = message_decode(&message, exact, bytes.length, &error) || fuzz_refused(&error);
    free(exact);
    if (taken) {
        check_envelope(message.envelope);
        message_free(&message);
    }
    text_free(&bytes);
    return taken;
}

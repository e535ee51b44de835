#include "common/base/json.h"
#include "common/base/memory.h"
#include "tests/readers/fuzz.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char numbers[] = "0\n1\n2\n3\n-1\n7\n32\n128\n256\n1024\n1025\n65536\n16777216\n"
                              "16777217\n2147483648\n4294967296\n4611686018427387904\n"
                              "9223372036854775807\n-9223372036854775808\n99999999999999999999";
static const char awkward[] = "\"\n\\\n/\n..\n,\n \n\r\n%s%n\n\x1b[\n\xff\n\xc3\n\xc2\xa0\n"
                              "\xef\xbb\xbf\n\xed\xa0\x80\n\\u0000\n{\n[\n(";
static const char values[] = "null\ntrue\nfalse\n\"\"\n\"128\"\n128.0\n0.5\n1e300\n[]\n{}\n[null]\n"
                             "[128,128]\n[[1]]\n{\"\":{}}";

static char *pick_word(struct rng *rng, const char *words) {
    size_t count = 1;
    for (const char *next = words; *next; next++)
        count += *next == '\n';
    for (size_t skip = rng_below(rng, count); skip; skip--)
        words = strchr(words, '\n') + 1;
    return xasprintf("%.*s", (int)strcspn(words, "\n"), words);
}

static void splice(struct text *input, size_t at, size_t removed, const char *added, size_t length,
                   size_t copies) {
    struct text result = {0};
    text_add(&result, input->data, at);
    for (size_t i = 0; i < copies; i++)
        text_add(&result, added, length);
    text_add(&result, input->data + at + removed, input->length - at - removed);
    text_free(input);
    *input = result;
}

static void splice_word(struct rng *rng, struct text *input, size_t at, size_t removed,
                        const char *words) {
    char *word = pick_word(rng, words);
    splice(input, at, removed, word, strlen(word),
           rng_below(rng, 16) ? 1 : (size_t)1 << rng_below(rng, 11));
    free(word);
}

static void mutate_once(struct rng *rng, struct text *input, const char *words) {
    size_t at = rng_below(rng, input->length + 1), left = input->length - at;
    size_t span = rng_below(rng, (left < 24 ? left : 24) + 1);
    char byte = (char)rng_next(rng);
    switch (rng_below(rng, 8)) {
    case 0:
        splice(input, at, left > 0, &byte, 1, 1);
        break;
    case 1:
        splice(input, at, rng_below(rng, 4) ? span : left, "", 0, 0);
        break;
    case 2:
        splice(input, rng_below(rng, input->length + 1), 0, input->data + at, span, 1);
        break;
    case 3:
        splice_word(rng, input, at, 0, awkward);
        break;
    case 4:
    case 5:
        while (at < input->length && !isdigit((unsigned char)input->data[at]))
            at++;
        splice_word(rng, input, at, strspn(input->data + at, "0123456789"), numbers);
        break;
    default:
        splice_word(rng, input, at, rng_below(rng, 2) ? span : 0, words);
    }
}

void mutate_bytes(struct rng *rng, struct text *input, const char *words) {
    do
        mutate_once(rng, input, words);
    while (rng_below(rng, 2));
}

static json_t *replacement(struct rng *rng, const json_t *old, const char *words) {
    if (json_is_string(old) && rng_below(rng, 2)) {
        struct text text = {0};
        text_printf(&text, "%s", json_string_value(old));
        mutate_bytes(rng, &text, words);
        json_t *changed = json_text(text.data);
        text_free(&text);
        return changed;
    }
    const char *const lists[] = {words, values, numbers, json_is_integer(old) ? numbers : words};
    char *word = pick_word(rng, PICK(rng, lists));
    json_t *value = json_loads(word, JSON_DECODE_ANY, NULL);
    value = value ? value : json_text(word);
    free(word);
    return value;
}

static void mutate_member(struct rng *rng, json_t *parent, const char *words) {
    size_t size = json_object_size(parent) + json_array_size(parent);
    size_t index = rng_below(rng, size);
    void *position = json_object_iter(parent);
    for (size_t i = 0; position && i < index; i++)
        position = json_object_iter_next(parent, position);
    json_t *member = position ? json_object_iter_value(position) : json_array_get(parent, index);
    if (json_object_size(member) + json_array_size(member) && rng_below(rng, 6)) {
        mutate_member(rng, member, words);
        return;
    }
    uint64_t choice = rng_below(rng, 6);
    char *key = choice == 1 ? pick_word(rng, words) : xstrdup(json_object_iter_key(position));
    if (choice == 0 && position)
        json_object_del(parent, key);
    else if (choice == 0)
        json_array_remove(parent, index);
    else if (position)
        json_object_set_new(parent, key, replacement(rng, member, words));
    else if (choice == 1)
        json_array_append_new(parent, replacement(rng, member, words));
    else
        json_array_set_new(parent, index, replacement(rng, member, words));
    free(key);
}

void mutate_json(struct rng *rng, const json_t *value, const char *words, struct text *output) {
    json_t *copy = json_deep_copy(value);
    do
        mutate_member(rng, copy, words);
    while (rng_below(rng, 2) && json_object_size(copy));
    char *text = json_compact(copy);
    text_printf(output, "%s", text);
    if (!rng_below(rng, 8))
        mutate_bytes(rng, output, words);
    free(text);
    json_decref(copy);
}

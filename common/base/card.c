#include "common/base/card.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* A driver that predates a card reports its PCI id instead of its name. */
static const char *const renamed_cards[][3] = {
    {"Intel(R) Arc(TM) Pro B70 Graphics", "Intel(R) Graphics [0xe223]"},
};

static size_t separator_length(const char *text) {
    static const char no_break_space[] = "\xc2\xa0";
    if (strchr(" \t\n\v\f\r/", *text))
        return 1;
    return text_starts_with(text, no_break_space) ? strlen(no_break_space) : 0;
}

char *card_word(const char *name) {
    struct text word = {0};
    bool in_run = false;
    while (*name) {
        size_t separator = separator_length(name);
        if (!separator || !in_run)
            text_add(&word, separator ? "_" : name, 1);
        in_run = separator > 0;
        name += separator ? separator : 1;
    }
    return text_take(&word);
}

static const char *spelling_fault(const char *name) {
    if (!name[strspn(name, "_")])
        return "is empty";
    if (strlen(name) > CARD_MAX_NAME)
        return "is longer than 128 bytes";
    if (!text_is_utf8(name, strlen(name)))
        return "is not UTF-8";
    if (strchr(name, ','))
        return "has a comma, which separates the fields of a file name";
    for (; *name; name++)
        if ((unsigned char)*name < ' ' || *name == 0x7f)
            return "has a control character";
    return NULL;
}

bool card_check_name(const char *name, struct error *error) {
    char *word = card_word(name);
    const char *fault = spelling_fault(word);
    text_scrub(word, false);
    if (fault)
        error_set(error, ERROR_INPUT, "the device name \"%.60s\" %s", word, fault);
    free(word);
    return !fault;
}

static bool spelt_alike(const char *left, const char *right) {
    char *first = card_word(left), *second = card_word(right);
    bool alike = text_equal(first, second);
    free(first);
    free(second);
    return alike;
}

const char *const *card_aliases(const char *name) {
    for (size_t i = 0; i < ARRAY_LENGTH(renamed_cards); i++)
        for (const char *const *alias = renamed_cards[i]; *alias; alias++)
            if (spelt_alike(name, *alias))
                return renamed_cards[i];
    return NULL;
}

const char *card_model(const char *name) {
    const char *const *aliases = card_aliases(name);
    return aliases ? aliases[0] : name;
}

bool card_same(const char *left, const char *right) {
    return spelt_alike(card_model(left), card_model(right));
}

bool card_matches(const char *device_model, const char *wanted) {
    return card_same(device_model, wanted) || strcasestr(card_model(device_model), wanted) ||
           strcasestr(device_model, wanted);
}

const char *card_backend(const char *name) {
    if (text_starts_with(name, "Intel"))
        return "xpu";
    if (text_starts_with(name, "NVIDIA") || text_starts_with(name, "Tesla"))
        return "cuda";
    if (text_starts_with(name, "AMD") || text_starts_with(name, "Radeon"))
        return "rocm";
    return NULL;
}

/* Intel's cards are missing because Triton prefetches their tiles into the cache instead. */
int64_t card_shared_memory(const char *name) {
    static const struct {
        const char *models;
        int64_t kib;
    } sizes[] = {
        {"G?H[12]00|H800|H20|G?B[23]00", 227},
        {"A100|A800|A30", 163},
        {"GB10|L4|L20|L40S?|A10G?|A40|RTX_([345]0[5-9]0|A[456]000|PRO_[456]000|[456]000_Ada)", 99},
        {"MI35[05]X?", 160},
        {"MI(2[15]0|30[08]|325)[AX]?", 64},
    };
    g_autofree char *word = card_word(name);
    for (size_t i = 0; card_backend(name) && i < ARRAY_LENGTH(sizes); i++) {
        g_autofree char *pattern = xasprintf("[_-](%s)([_-]|$)", sizes[i].models);
        if (g_regex_match_simple(pattern, word, 0, 0))
            return sizes[i].kib * 1024;
    }
    return 0;
}

/* Reading the flags of `vllm serve` as its parser does. */
#include "engine/vllm/bench/state.h"

#include "common/base/log.h"

#include <math.h>
#include <string.h>

/* Several of these are secrets, which must not reach a stored proof either. */
static const char PRIVATE_SERVER_SETS[] =
    "--host|--port|--uds|--served-model-name|--api-key|--hf-token|--root-path|--ssl-keyfile|"
    "--ssl-certfile|--ssl-ca-certs|--ssl-cert-reqs";

GPtrArray *words_new(void) {
    return g_ptr_array_new_with_free_func(g_free);
}

void words_add(GPtrArray *words, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(words, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

void words_extend(GPtrArray *words, const GPtrArray *more) {
    for (guint i = 0; i < more->len; i++)
        g_ptr_array_add(words, g_strdup(more->pdata[i]));
}

static bool is_flag(const char *word, const char *names) {
    g_autofree char *name = g_strndup(word, strcspn(word, "="));
    return text_is_choice(g_strdelimit(name, "_", '-'), names);
}

const char *flags_find(const GPtrArray *words, const char *names) {
    for (guint i = words->len; i-- > 0;) {
        const char *word = words->pdata[i], *next = i + 1 < words->len ? words->pdata[i + 1] : "";
        if (is_flag(word, names))
            return strchr(word, '=') ? strchr(word, '=') + 1 : *next == '-' ? "" : next;
    }
    return NULL;
}

double flags_number(const GPtrArray *words, const char *names) {
    static const char units[] = "kmgt";
    const char *value = flags_find(words, names);
    char *end = NULL;
    double number = value ? g_ascii_strtod(value, &end) : 0;
    const char *unit = end && *end ? strchr(units, g_ascii_tolower(*end)) : NULL;
    if (unit)
        number *= pow(g_ascii_isupper(*end) ? 1024 : 1000, (double)(unit - units + 1));
    return isfinite(number) && number > 0 ? number : 0;
}

static GPtrArray *without_private(const char *const *given, bool warn) {
    GPtrArray *words = words_new();
    for (bool dropping = false; *given; given++) {
        if (**given == '-' && (dropping = is_flag(*given, PRIVATE_SERVER_SETS)) && warn)
            log_warning("%.*s is left out: these servers answer only tunefleet, on this host",
                        (int)strcspn(*given, "="), *given);
        if (!dropping)
            words_add(words, "%s", *given);
    }
    return words;
}

GPtrArray *flags_for_private_server(const char *const *given) {
    return without_private(given, true);
}

char **bench_public_flags(const char *const *given) {
    GPtrArray *words = without_private(given, false);
    g_ptr_array_add(words, NULL);
    return (char **)g_ptr_array_free(words, false);
}

bool bench_count_cards(int64_t tp, const char *const *given_flags, int64_t *cards,
                       struct error *error) {
    g_autoptr(GPtrArray) words = words_new();
    for (; *given_flags; given_flags++)
        words_add(words, "%s", *given_flags);
    double copies = fmax(1, flags_number(words, "--pipeline-parallel-size|-pp")) *
                    fmax(1, flags_number(words, "--data-parallel-size|-dp"));
    *cards = tp * (int64_t)fmin(copies, MODEL_MAX_TP);
    double given = flags_number(words, "--tensor-parallel-size|-tp");
    return given == 0 || given == (double)tp ||
           error_set(error, ERROR_INPUT,
                     "the serve flags ask for %g ranks, which have other shapes; give --tp %g too",
                     given, given);
}

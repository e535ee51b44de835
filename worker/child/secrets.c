#include "worker/child/secrets.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <string.h>
#include <strings.h>

/* Drivers and compilers read variables that no list could foresee, so only these are withheld. */
static const char *const secret_prefixes[] = {
    "PG",   "POSTGRES", "TUNEFLEET_DB=", "TUNEFLEET_COORDINATOR=", "DATABASE_URL=",
    "AWS_", "AZURE_",   "KUBECONFIG=",
};
static const char *const secret_words[] = {
    "APIKEY", "AUTH", "COOKIE", "CREDENTIAL", "CREDENTIALS", "JWT",     "KEY",   "KEYS",
    "PASS",   "PAT",  "PASSWD", "PASSPHRASE", "PASSWORD",    "SECRETS", "TOKEN", "SECRET",
};

static bool is_secret_word(const char *word, size_t length) {
    for (size_t i = 0; i < ARRAY_LENGTH(secret_words); i++)
        if (strlen(secret_words[i]) == length && strncasecmp(word, secret_words[i], length) == 0)
            return true;
    return false;
}

/* As in scheme://user:password@host, or in a libpq connection string. */
static bool holds_password(const char *value) {
    for (const char *url = strstr(value, "://"); url; url = strstr(url + 3, "://"))
        if (memchr(url + 3, '@', strcspn(url + 3, "/ ")))
            return true;
    return strcasestr(value, "password=") != NULL;
}

bool secrets_in_variable(const char *variable) {
    for (size_t i = 0; i < ARRAY_LENGTH(secret_prefixes); i++)
        if (text_starts_with(variable, secret_prefixes[i]))
            return true;
    for (const char *word = variable;; word++) {
        size_t length = strcspn(word, "_=");
        if (is_secret_word(word, length))
            return true;
        word += length;
        if (*word != '_')
            return holds_password(word);
    }
}

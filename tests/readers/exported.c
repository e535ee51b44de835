/* An export's manifest, as `import` reads it. */
#include "cli/export/exported_times.h"
#include "common/base/json.h"
#include "tests/readers/fuzz.h"

#include <assert.h>

bool fuzz_export(struct rng *rng) {
    struct text content = {0}, written = {0};
    text_printf(&content, "{}");
    char hash[HASH_TEXT_SIZE];
    hash_bytes(content.data, content.length, hash);
    json_t *entries =
        json_pack("[{si sf ss} {si s{sf ss}}]", "batch", 1, "time_us", 2.5, "environment", "e",
                  "batch", 2, "imported", "time_us", 3.5, "source", "elsewhere");
    json_t *seed = json_pack("{si s{s{ss s{ss}}} s{s{ss s{} sb si ss ss ss ss so}}}",
                             "manifest_version", 1, "environments", "e", "driver", "1", "toolchain",
                             "triton", "3.6", "files", "N=1.json", "kernel", "k", "problem",
                             "simulated", false, "release", 1, "device_model", "card", "channel",
                             "main", "database", "d", "blake2b_128", hash, "entries", entries);
    mutate_json(rng, seed, "imported\nsource\ntoolchain\nproblem\ntime_us", &written);
    fuzz_write_file(MANIFEST_NAME, &written);
    struct manifest manifest = {0};
    struct error error = {0};
    bool read = manifest_read(".", &manifest, &error) || fuzz_refused(&error);
    json_t *times = exported_times(&manifest, "N=1.json", &content);
    bool taken = read && times;
    for (size_t i = 0; i < json_array_size(times); i++)
        assert(json_is_object(json_array_get(times, i)));
    json_decref(times);
    manifest_free(&manifest);
    json_decref(seed);
    text_free(&written);
    text_free(&content);
    return taken;
}

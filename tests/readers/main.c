/* fuzz READER FIRST COUNT: runs the numbered cases, and prints how many the reader took. */
#include "common/base/log.h"
#include "common/base/memory.h"
#include "tests/readers/fuzz.h"

#include <assert.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    HANG_SECONDS = 120
};

static const struct reader {
    const char *name;
    bool (*run)(struct rng *rng);
} readers[] = {
    {"config", fuzz_config},
    {"expression", fuzz_expression},
    {"log", fuzz_log},
    {"manifest", fuzz_manifest},
    {"model", fuzz_model},
    {"name", fuzz_name},
    {"prior", fuzz_prior},
    {"proof", fuzz_proof},
    {"wire", fuzz_wire},
    {"export", fuzz_export},
    {"machine-code", fuzz_machine_code},
};

char *fuzz_pick_file(struct rng *rng, const char *pattern) {
    char *whole = xasprintf(SOURCE_DIR "/%s", pattern);
    glob_t matches;
    if (glob(whole, GLOB_BRACE, NULL, &matches) != 0)
        abort();
    char *path = xstrdup(matches.gl_pathv[rng_below(rng, matches.gl_pathc)]);
    globfree(&matches);
    free(whole);
    return path;
}

void fuzz_write_file(const char *path, const struct text *content) {
    /* Truncating a file makes some file systems flush it. */
    unlink(path);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(content->data, 1, content->length, file) != content->length ||
        fclose(file) != 0)
        abort();
}

bool fuzz_refused(const struct error *error) {
    assert(error->kind == ERROR_INPUT && *error->message);
    return false;
}

static void run_cases(const struct reader *reader, int64_t *current, int64_t count) {
    int64_t taken = 0;
    log_set_level(LOG_LEVEL_ERROR);
    for (int64_t end = *current + count; *current < end; ++*current) {
        struct rng numbered = {(uint64_t)*current}, rng = {rng_next(&numbered)};
        alarm(HANG_SECONDS);
        taken += reader->run(&rng);
    }
    printf("%" PRId64 "\n", taken);
}

/* The cases run in a child, so that the one which ends it can be named. */
static bool supervise(const struct reader *reader, int64_t first, int64_t count) {
    int64_t *current =
        mmap(NULL, sizeof *current, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *current = first;
    pid_t child = fork();
    if (child == 0) {
        run_cases(reader, current, count);
        return true;
    }
    int status = -1;
    waitpid(child, &status, 0);
    if (status != 0 && *current < first + count)
        fprintf(stderr, "to repeat the failure: fuzz %s %" PRId64 " 1\n", reader->name, *current);
    return status == 0;
}

int main(int argc, char **argv) {
    int64_t first, count;
    for (size_t i = 0; i < ARRAY_LENGTH(readers); i++)
        if (argc == 4 && text_equal(argv[1], readers[i].name) && text_to_int(argv[2], &first) &&
            text_to_int(argv[3], &count))
            return supervise(&readers[i], first, count) ? 0 : 1;
    fputs("usage: fuzz READER FIRST COUNT, in an empty folder\n", stderr);
    return 2;
}

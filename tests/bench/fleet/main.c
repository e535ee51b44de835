/* Many simulated workers in one process, each with a thread and a connection (docs/figures.md). */
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "tests/bench/fleet/host.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>

struct member {
    pthread_t thread;
    struct worker_settings settings;
    char name[32];
    size_t card_count;
    const struct landscape *landscape;
};

static void *serve(void *argument) {
    const struct member *member = argument;
    struct error error;
    if (!host_serve(&member->settings, member->card_count, member->landscape, &error)) {
        log_error("%s: %s", member->name, error.message);
        _Exit(1);
    }
    return NULL;
}

/* Each connection takes about ten. */
static void allow_all_descriptors(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static bool read_count(const char *text, int64_t *count) {
    return text_to_int(text, count) && *count >= 1 && *count <= 4096;
}

int main(int argc, char **argv) {
    int64_t hosts, cards, slots;
    if (argc < 7 || !read_count(argv[3], &hosts) || !read_count(argv[4], &cards) ||
        !read_count(argv[5], &slots)) {
        log_error("usage: simulated_fleet ENDPOINT KEY HOSTS CARDS COMPILE_SLOTS LANDSCAPE...");
        return 2;
    }
    struct error error;
    struct landscape *landscape =
        landscape_read((const char *const *)argv + 6, (size_t)argc - 6, &error);
    if (!landscape) {
        log_error("%s", error.message);
        return 2;
    }
    allow_all_descriptors();
    stop_signals_catch();
    struct member *members = xcalloc((size_t)hosts, sizeof *members);
    for (struct member *member = members; member < members + hosts; member++) {
        *member = (struct member){.settings = {.coordinator = argv[1],
                                               .key_file = argv[2],
                                               .host_name = member->name,
                                               .compile_slots = (unsigned)slots},
                                  .card_count = (size_t)cards,
                                  .landscape = landscape};
        snprintf(member->name, sizeof member->name, "host-%td", member - members);
        if (pthread_create(&member->thread, NULL, serve, member) != 0) {
            log_error("cannot start a thread for %s", member->name);
            _Exit(1);
        }
    }
    for (struct member *member = members; member < members + hosts; member++)
        pthread_join(member->thread, NULL);
    free(members);
    landscape_free(landscape);
    return 0;
}

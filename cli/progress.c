#include "cli/progress.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "common/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    BAR_COLUMNS = 12
};

static const double PLAIN_LINE_SECONDS = 5, LIVE_LINE_SECONDS = 0.2;
/* A worker needs a moment to join, which is not worth a message. */
static const double BLOCKED_PATIENCE_SECONDS = 4;

static long long count(const json_t *figures, const char *key) {
    return (long long)json_get_int(figures, key, 0);
}

static void describe(struct text *line, const json_t *figures) {
    const char *phase = json_get_string(figures, "phase", "waiting");
    if (text_equal(phase, "waiting")) {
        text_printf(line, "waiting for a card to load the kernel");
        return;
    }
    text_printf(line, "%s: %lld/%lld cells, %lld/%lld binaries", phase,
                count(figures, "cells_done"), count(figures, "cells"), count(figures, "binaries"),
                count(figures, "budget"));
    double speedup = json_get_real(figures, "best_speedup", 0);
    double left = json_get_real(figures, "seconds_left", -1);
    char duration[32];
    if (speedup > 0)
        text_printf(line, ", best %.2fx", speedup);
    if (left >= 0)
        text_printf(line, ", %s left", text_duration(left, duration));
}

static void explain_wait(struct progress *progress, const char *blocked) {
    char shortened[sizeof progress->blocked];
    snprintf(shortened, sizeof shortened, "%s", blocked);
    if (!text_equal(shortened, progress->blocked)) {
        snprintf(progress->blocked, sizeof progress->blocked, "%s", shortened);
        progress->blocked_since = clock_now();
        progress->blocked_shown = false;
    }
    if (*blocked && !progress->blocked_shown &&
        clock_now() > progress->blocked_since + BLOCKED_PATIENCE_SECONDS) {
        log_warning("waiting: %s", blocked);
        progress->blocked_shown = true;
    }
}

static void draw_live(const char *line, double fraction) {
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int room = (window.ws_col > 20 ? window.ws_col : 80) - BAR_COLUMNS - 4;
    char bar[BAR_COLUMNS + 1] = "";
    for (int i = 0; i < BAR_COLUMNS; i++)
        bar[i] = i < lround(fraction * BAR_COLUMNS) ? '#' : '.';
    fprintf(stderr, "\r[%s] %.*s\033[K", bar, room, line);
}

void progress_show(struct progress *progress, const json_t *status) {
    const json_t *figures = json_object_get(status, "progress");
    explain_wait(progress, json_get_string(figures, "blocked", ""));

    const char *phase = json_get_string(figures, "phase", "waiting");
    bool live = isatty(STDERR_FILENO), new_phase = !text_equal(phase, progress->phase);
    double due = progress->shown_at + (live ? LIVE_LINE_SECONDS : PLAIN_LINE_SECONDS);
    bool nothing_new = !live && text_equal(phase, "waiting");
    if (progress->quiet || (!new_phase && (clock_now() < due || nothing_new)))
        return;
    progress->shown_at = clock_now();
    snprintf(progress->phase, sizeof progress->phase, "%s", phase);

    struct text line = {0};
    describe(&line, figures);
    text_scrub(line.data, false);
    if (live)
        draw_live(line.data, json_get_real(figures, "fraction", 0));
    else
        fprintf(stderr, "%s\n", line.data);
    text_free(&line);
}

void progress_end(const struct progress *progress) {
    if (!progress->quiet && isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

/* Largest first, leaving out what would print as 0.0. */
static void print_breakdown(const json_t *seconds) {
    json_t *left = json_deep_copy(seconds), *value;
    json_object_del(left, "compile");
    struct text line = {0};
    for (;;) {
        const char *name, *largest = NULL;
        double most = 0.05;
        json_object_foreach (left, name, value) {
            if (json_number_value(value) >= most)
                most = json_number_value(value), largest = name;
        }
        if (!largest)
            break;
        text_printf(&line, "%s%s %.1f", line.length ? ", " : "", largest, most);
        json_object_del(left, largest);
    }
    if (line.length) {
        text_scrub(line.data, false);
        double compiling = json_get_real(seconds, "compile", 0);
        if (compiling >= 0.05)
            text_printf(&line, "; and %.1f compiling, in parallel", compiling);
        printf("Seconds: %s.\n", line.data);
    }
    text_free(&line);
    json_decref(left);
}

void progress_print_summary(const json_t *status, double seconds) {
    const json_t *figures = json_object_get(status, "progress");
    char duration[32];
    printf("Campaign %lld: %lld of %lld cells validated in %s", count(status, "campaign"),
           count(figures, "cells_done"), count(figures, "cells"), text_duration(seconds, duration));
    if (count(figures, "cells_reused"))
        printf(", %lld from earlier work", count(figures, "cells_reused"));
    printf(" (%lld binaries, %lld trials).\n", count(figures, "binaries"),
           count(figures, "trials"));

    json_t *failures = json_deep_copy(json_object_get(figures, "failures"));
    json_object_del(failures, "skipped");
    if (json_object_size(failures)) {
        char *list = json_describe(failures);
        text_scrub(list, false);
        printf("Trials that failed, and cannot win: %s.\n", list);
        free(list);
    }
    json_decref(failures);
    print_breakdown(json_object_get(figures, "seconds"));
}

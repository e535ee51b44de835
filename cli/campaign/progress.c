#include "cli/campaign/progress.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/text.h"

#include <math.h>
#include <stdio.h>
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
    text_printf(line, "%s: %lld/%lld cells", phase, count(figures, "cells_done"),
                count(figures, "cells"));
    if (count(figures, "budget"))
        text_printf(line, ", %lld/%lld binaries", count(figures, "binaries"),
                    count(figures, "budget"));
    double speedup = json_get_real(figures, "best_speedup", 0);
    double left = json_get_real(figures, "seconds_left", -1);
    char duration[32];
    if (speedup > 0)
        text_printf(line, ", best %.2fx", speedup);
    if (json_get_bool(figures, "driver_compiling"))
        text_printf(line, ", the driver is compiling");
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
    if (progress->quiet || text_equal(phase, "finished") ||
        (!new_phase && (clock_now() < due || nothing_new)))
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

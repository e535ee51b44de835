#include "cli/prove/rounds.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Each round cuts its prompts into steps differently, so several in a row may meet a new size.
     */
    MAX_ATTEMPTS = 12,
    EXTRA_ROUNDS = 2,
    WARM_UP = -1,
    /* Kernels round differently, so sound answers part sooner or later. Wrong ones part at once. */
    ALIKE_BYTES = 4,
};

static const double MS = 1000;

struct run {
    struct bench *bench;
    struct proof *proof;
    size_t running; /* of arms that take turns; `arm_count` before the first */
    char **answers[PROOF_MAX_ARMS];
};

static void summarise(const struct bench_round *round, int64_t users, int64_t tokens,
                      double figures[METRIC_COUNT]) {
    g_autofree double *per_token = g_new(double, users);
    for (int64_t user = 0; user < users; user++)
        per_token[user] = (round->whole[user] - round->first_token[user]) / (double)(tokens - 1);
    figures[METRIC_THROUGHPUT] = (double)(users * tokens) / round->seconds;
    figures[METRIC_TTFT] = MS * stats_median(round->first_token, (size_t)users);
    figures[METRIC_TPOT] = MS * stats_median(per_token, (size_t)users);
    figures[METRIC_ITL] =
        round->gap_count ? MS * stats_median(round->gaps, round->gap_count) : figures[METRIC_TPOT];
}

/* Repeats a round until the server compiles nothing in it. All arms get the same prompts in a
 * round, and no server gets a prompt twice. */
static bool run_round(struct run *run, size_t arm, struct proof_load *load, int number,
                      struct error *error) {
    struct proof_series *series = &load->series[arm];
    const char *label = run->proof->arms[arm].label;
    g_autofree char *purpose =
        number == WARM_UP ? xstrdup("warm-up") : xasprintf("round %d", number + 1);
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        int64_t seed = (load->users * (PROOF_MAX_ROUNDS + 1) + number) * MAX_ATTEMPTS + attempt;
        struct bench_round round;
        double figures[METRIC_COUNT];
        bool ok = bench_run_round(run->bench, arm, load->users, seed, purpose, &round, error);
        bool compiled = round.compiled;
        if (ok)
            summarise(&round, load->users, run->proof->output_tokens, figures);
        bench_round_free(&round);
        if (!ok)
            return false;
        log_info("%s, %" PRId64
                 " user%s, %s: %.0f tokens/s, first token %.1f ms, between tokens %.2f ms%s",
                 label, load->users, text_plural((uint64_t)load->users), purpose,
                 figures[METRIC_THROUGHPUT], figures[METRIC_TTFT], figures[METRIC_ITL],
                 compiled ? "; it compiled a kernel, so once more" : "");
        series->repeated += compiled && number != WARM_UP;
        if (compiled)
            continue;
        for (enum proof_metric metric = 0; number != WARM_UP && metric < METRIC_COUNT; metric++)
            series->values[metric][series->rounds] = figures[metric];
        series->rounds += number != WARM_UP;
        return true;
    }
    return error_set(error, ERROR_FAILED,
                     "%s still compiled kernels after %d rounds at %" PRId64 " users", label,
                     MAX_ATTEMPTS, load->users);
}

/* Some files are read only when a layer first runs, so the log is read after the warm-up. */
static bool warm_up(struct run *run, size_t arm, struct error *error) {
    struct proof *proof = run->proof;
    struct proof_arm *facts = &proof->arms[arm];
    if (proof->real_weights && !run->answers[arm] &&
        !(run->answers[arm] = bench_greedy_texts(run->bench, arm, error)))
        return false;
    for (size_t i = 0; i < proof->load_count; i++)
        if (!run_round(run, arm, &proof->loads[i], WARM_UP, error))
            return false;
    free(facts->kernels);
    facts->kernels = bench_kernels(run->bench, arm);
    struct error fault;
    if (!bench_confirm_files(run->bench, arm, &facts->files_loaded, &fault) && !facts->fault) {
        facts->fault = xstrdup(fault.message);
        log_warning("%s. The rounds go on, but will not be stored", facts->fault);
    }
    return true;
}

static bool bring_up(struct run *run, size_t arm, struct error *error) {
    if (run->proof->together || run->running == arm)
        return true;
    run->running = arm;
    return bench_switch(run->bench, arm, error) && warm_up(run, arm, error);
}

/* Every other round goes through the arms backwards, so that a drift favours none, and arms that
 * take turns restart less often. */
static bool run_arms(struct run *run, const bool *wanted, int number, struct error *error) {
    struct proof *proof = run->proof;
    for (size_t turn = 0; turn < proof->arm_count; turn++) {
        size_t arm = number % 2 ? proof->arm_count - 1 - turn : turn;
        for (size_t i = 0; i < proof->load_count; i++)
            if (wanted[i] && !(bring_up(run, arm, error) &&
                               run_round(run, arm, &proof->loads[i], number, error)))
                return false;
    }
    return true;
}

static void compare_answers(struct run *run) {
    char **baseline = run->answers[proof_baseline(run->proof)];
    for (size_t arm = 0; arm < run->proof->arm_count; arm++) {
        struct proof_arm *facts = &run->proof->arms[arm];
        char **answers = run->answers[arm];
        for (size_t i = 0; answers && baseline && answers[i] && baseline[i]; i++) {
            facts->answers++;
            facts->same_answers += text_equal(answers[i], baseline[i]);
            facts->alike_answers += strncmp(answers[i], baseline[i], ALIKE_BYTES) == 0;
        }
    }
}

bool rounds_run(struct bench *bench, struct proof *proof, size_t rounds, struct error *error) {
    struct run run = {bench, proof, .running = proof->arm_count};
    bool ok = true;
    for (size_t arm = 0; ok && proof->together && arm < proof->arm_count; arm++)
        ok = warm_up(&run, arm, error);
    bool wanted[PROOF_MAX_LOADS];
    for (size_t number = 0; ok && number < MIN(rounds + EXTRA_ROUNDS, PROOF_MAX_ROUNDS); number++) {
        for (size_t i = 0; number <= rounds && i < proof->load_count; i++)
            wanted[i] = number < rounds || proof_is_unsettled(proof, &proof->loads[i]);
        ok = run_arms(&run, wanted, (int)number, error);
    }
    compare_answers(&run);
    for (size_t arm = 0; arm < proof->arm_count; arm++)
        g_strfreev(run.answers[arm]);
    return ok;
}

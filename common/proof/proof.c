#include "common/proof/proof.h"

#include "common/base/text.h"

#include <math.h>
#include <stdlib.h>

/* Two equal servers differ by up to 2% however steady their rounds are, so less is never a
 * difference. */
static const double LEAST_NOISE = 0.03;
/* Rounds that span more than this have a stall among them, or blur a difference of 4%. */
static const double SETTLED_SPAN = 0.03;

void proof_free(struct proof *proof) {
    if (!proof)
        return;
    for (size_t i = 0; i < proof->arm_count; i++) {
        free(proof->arms[i].kind);
        free(proof->arms[i].label);
        free(proof->arms[i].flags);
        free(proof->arms[i].kernels);
        free(proof->arms[i].fault);
    }
    free(proof->created_at);
    free(proof->model);
    free(proof->device);
    free(proof->vllm_version);
    free(proof->serve_flags);
    free(proof);
}

/* `arm_count` if there is none. */
static size_t first_of(const struct proof *proof, const char *kind) {
    size_t arm = 0;
    while (arm < proof->arm_count && !text_equal(proof->arms[arm].kind, kind))
        arm++;
    return arm;
}

size_t proof_baseline(const struct proof *proof) {
    size_t stock = first_of(proof, "stock");
    return stock < proof->arm_count ? stock : 0;
}

bool proof_compares(const struct proof *proof, size_t arm, size_t against) {
    return arm != against &&
           (against == proof_baseline(proof) ||
            (against == first_of(proof, "triton") && arm != proof_baseline(proof) &&
             text_equal(proof->arms[arm].kind, "triton-tuned")));
}

struct interval proof_figure(const struct proof_series *series, enum proof_metric metric) {
    return stats_interval(series->values[metric], series->rounds);
}

static double throughput(const struct proof_load *load, size_t arm) {
    return proof_figure(&load->series[arm], METRIC_THROUGHPUT).median;
}

static double relative_error(const struct proof_series *series) {
    struct interval figure = proof_figure(series, METRIC_THROUGHPUT);
    return figure.high / figure.median - 1;
}

/* The largest gap between two arms of one kind, which shows the noise of this very run. */
static double gap_between_equals(const struct proof *proof, const struct proof_load *load) {
    double gap = 0;
    for (size_t i = 0; i < proof->arm_count; i++)
        for (size_t j = 0; j < proof->arm_count; j++)
            if (text_equal(proof->arms[i].kind, proof->arms[j].kind))
                gap = fmax(gap, throughput(load, i) / throughput(load, j) - 1);
    return gap;
}

struct proof_comparison proof_compare(const struct proof *proof, const struct proof_load *load,
                                      size_t arm, size_t against) {
    const struct proof_series *ours = &load->series[arm], *theirs = &load->series[against];
    double noise = fmax(LEAST_NOISE, hypot(relative_error(ours), relative_error(theirs)));
    if (!text_equal(proof->arms[arm].kind, proof->arms[against].kind))
        noise = fmax(noise, gap_between_equals(proof, load));
    double ratio = throughput(load, arm) / throughput(load, against);
    struct interval around = {ratio / (1 + noise), ratio, ratio * (1 + noise)};
    return (struct proof_comparison){
        .ratio = around,
        .verdict = around.low > 1    ? PROOF_FASTER
                   : around.high < 1 ? PROOF_SLOWER
                                     : PROOF_NO_DIFFERENCE,
        .itl_change_ms =
            proof_figure(ours, METRIC_ITL).median - proof_figure(theirs, METRIC_ITL).median,
    };
}

bool proof_is_unsettled(const struct proof *proof, const struct proof_load *load) {
    for (size_t arm = 0; arm < proof->arm_count; arm++) {
        const struct proof_series *series = &load->series[arm];
        const double *values = series->values[METRIC_THROUGHPUT];
        for (size_t i = 0; i < series->rounds; i++)
            for (size_t j = 0; j < series->rounds; j++)
                if (values[i] > values[j] * (1 + SETTLED_SPAN))
                    return true;
    }
    return false;
}

const char *proof_verdict_name(enum proof_verdict verdict) {
    static const char *const names[] = {[PROOF_NO_DIFFERENCE] = "no difference",
                                        [PROOF_FASTER] = "faster",
                                        [PROOF_SLOWER] = "slower"};
    return names[verdict];
}

bool proof_answers_differ(const struct proof_arm *arm) {
    return 2 * arm->alike_answers < arm->answers;
}

#include "coordinator/search/roles.h"

#include <math.h>

enum {
    SWEEPS = 3,
    /* Fewer values can each be tried. Interpolating between them would hide a best value that
     * stands next to a cliff, which is where it usually stands. */
    MIN_ORDERED_VALUES = 7,
};

static const float LOG_PRIORS[ROLE_COUNT] = {
    [ROLE_IDLE] = -0.5F,  [ROLE_WEAK] = -1,           [ROLE_SMOOTH] = 0,
    [ROLE_ROUGH] = -3.2F, [ROLE_ORDERED_SMOOTH] = -2, [ROLE_ORDERED_ROUGH] = -3,
};
/* The weight of the results against those priors. */
static const float TRUST = 1.25F;
/* A belief is a running mean over the sweeps, in which the latest has this weight. */
static const float SWEEP_WEIGHT = 0.25F;

static bool varies(const struct roles *roles, size_t parameter) {
    return roles->space->parameters[parameter].value_count > 1;
}

static void assume(struct roles *roles, size_t parameter, enum role role) {
    struct belief certain = {0};
    certain.roles[role] = 1;
    similarity_believe(roles->similarity, parameter, &certain);
}

/* The belief about one parameter, given the similarity's roles for the others. */
static struct belief weigh(struct roles *roles, size_t parameter,
                           const struct score_patterns *by_group, size_t count) {
    size_t values = roles->space->parameters[parameter].value_count;
    size_t possible = values >= MIN_ORDERED_VALUES ? ROLE_COUNT : ROLE_ORDERED_SMOOTH;
    float logs[ROLE_COUNT], highest = -INFINITY, sum = 0;
    for (size_t role = 0; role < possible; role++) {
        assume(roles, parameter, (enum role)role);
        logs[role] = LOG_PRIORS[role];
        for (size_t i = 0; i < count; i++)
            logs[role] += TRUST * score_patterns_log_likelihood(&by_group[i], roles->similarity);
        highest = fmaxf(highest, logs[role]);
    }
    struct belief belief = {0};
    for (size_t role = 0; role < possible; role++)
        sum += belief.roles[role] = expf(logs[role] - highest);
    for (size_t role = 0; role < possible; role++)
        belief.roles[role] /= sum;
    return belief;
}

void roles_init(struct roles *roles, const struct space *space) {
    *roles = (struct roles){.space = space, .similarity = similarity_new(space)};
    for (size_t i = 0; i < space->parameter_count; i++)
        if (varies(roles, i)) {
            roles->sample[i] = ROLE_SMOOTH;
            roles->beliefs[i] = weigh(roles, i, NULL, 0);
            similarity_believe(roles->similarity, i, &roles->beliefs[i]);
        }
}

void roles_release(struct roles *roles) {
    similarity_free(roles->similarity);
}

static void resample(struct roles *roles, size_t parameter, const struct belief *belief,
                     struct rng *rng) {
    float *mean = roles->beliefs[parameter].roles, draw = (float)rng_uniform(rng);
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        if (draw >= 0 && belief->roles[role] > 0)
            roles->sample[parameter] = (enum role)role;
        draw -= belief->roles[role];
        mean[role] += SWEEP_WEIGHT * (belief->roles[role] - mean[role]);
    }
    assume(roles, parameter, roles->sample[parameter]);
}

void roles_learn(struct roles *roles, const struct score_patterns *by_group, size_t count,
                 struct rng *rng) {
    size_t parameters = roles->space->parameter_count;
    for (size_t i = 0; i < parameters; i++)
        if (varies(roles, i))
            assume(roles, i, roles->sample[i]);
    for (size_t sweep = 0; sweep < SWEEPS; sweep++)
        for (size_t i = 0; i < parameters; i++)
            if (varies(roles, i)) {
                struct belief belief = weigh(roles, i, by_group, count);
                resample(roles, i, &belief, rng);
            }
    for (size_t i = 0; i < parameters; i++)
        if (varies(roles, i))
            similarity_believe(roles->similarity, i, &roles->beliefs[i]);
}

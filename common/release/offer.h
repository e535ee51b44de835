/* Which of a campaign's winners get published. No I/O, so that the simulation runs it too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A final's verdict on a cell. All are ids but the time; those of decisions and tasks grow. */
struct winner {
    int64_t decision, task, config, environment;
    double time_us;
    bool complete;     /* false if the search was cut short */
    int64_t checks;    /* bits of `enum trial_check` */
    const char *stock; /* the settings under which stock was timed; NULL if it was not */
};

/* A campaign's newest winner of a cell, and what the channel holds there. */
struct offer {
    struct winner offered;
    bool simulated;
    bool reused;    /* copied from an earlier campaign */
    bool published; /* the campaign has made a release since it decided this */
    bool overtaken; /* the channel has moved since the campaign began */

    struct winner held; /* zeroed if there is no entry; an imported one has only `config` */
    bool held_in_file;
    bool held_was_met;     /* the campaign had that config in its final, or found it wrong */
    bool problem_measured; /* the channel has an entry of the problem from a real card */

    bool recheck;
    int64_t rechecked_config; /* of the cell, in the release that was rechecked */
};

/* Whether the offered winner becomes the cell's entry. */
bool offer_is_taken(const struct offer *offer);

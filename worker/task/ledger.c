#include "worker/task/ledger.h"

#include "common/base/clock.h"
#include "common/base/json.h"

#include <math.h>
#include <string.h>

const char *phase_name(enum phase phase) {
    static const char *const names[PHASES] = {
        [PHASE_IDLE] = "idle",         [PHASE_START] = "start",
        [PHASE_PLAN] = "plan",         [PHASE_COMPILE_WAIT] = "compile wait",
        [PHASE_OVERHEAD] = "overhead", [PHASE_LOAD] = "load",
        [PHASE_INPUTS] = "inputs",     [PHASE_REFERENCE] = "reference",
        [PHASE_CHECK] = "check",       [PHASE_CAPTURE] = "capture",
        [PHASE_TIMING] = "timing",     [PHASE_COMPILE] = "compile",
    };
    return names[phase];
}

void ledger_enter(struct ledger *ledger, enum phase phase) {
    double now = clock_now();
    if (ledger->since > 0)
        ledger->seconds[ledger->phase] += now - ledger->since;
    ledger->phase = phase;
    ledger->since = now;
}

void ledger_itemise(struct ledger *ledger, const json_t *seconds) {
    ledger_enter(ledger, ledger->phase);
    for (enum phase phase = PHASE_LOAD; phase <= PHASE_TIMING; phase++) {
        double claimed = fmax(0, json_get_real(seconds, phase_name(phase), 0));
        double moved = fmin(claimed, ledger->seconds[PHASE_OVERHEAD]);
        ledger->seconds[PHASE_OVERHEAD] -= moved;
        ledger->seconds[phase] += moved;
    }
}

void ledger_take(struct ledger *ledger, double seconds[PHASES]) {
    ledger_enter(ledger, ledger->phase);
    memcpy(seconds, ledger->seconds, sizeof ledger->seconds);
    memset(ledger->seconds, 0, sizeof ledger->seconds);
}

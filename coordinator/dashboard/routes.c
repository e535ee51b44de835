#include "coordinator/dashboard/routes.h"

#include "common/base/memory.h"
#include "coordinator/dashboard/reproduce.h"

#define SELECTION "model|tp|kernel"
#define PERIOD "since|until"

static void drop_ids(json_t *change) {
    json_object_del(change, "old_config");
    json_object_del(change, "new_config");
    json_object_del(change, "old_decision");
    json_object_del(change, "new_decision");
}

const struct route routes[] = {
    {"campaigns", ROUTE_LIST, "campaigns", "state|device|model|since|until"},
    {"campaigns/{campaign}", ROUTE_OBJECT, "campaign"},
    {"campaigns/{campaign}/progress", ROUTE_LIST, "campaign_progress"},
    {"campaigns/{campaign}/failures", ROUTE_LIST, "campaign_failures", "status",
     .finish_item = reproduce_failure},
    {"campaigns/{campaign}/rechecks", ROUTE_LIST, "campaign_rechecks"},
    {"campaigns/{campaign}/trials", ROUTE_LIST, "campaign_trials", "card|kernel"},
    {"campaigns/{campaign}/shapes", ROUTE_LIST, "campaign_shapes"},
    {"campaigns/{campaign}/shapes/{shape}", ROUTE_LIST, "campaign_shape"},
    {"releases", ROUTE_LIST, "releases", "device|channel|current"},
    {"releases/{release}", ROUTE_RELEASE, "release", SELECTION, .marks_stale = true},
    {"releases/{release}/shapes", ROUTE_LIST, "release_shapes", SELECTION, .marks_stale = true},
    {"releases/{release}/shapes/{shape}", ROUTE_LIST, "release_shape", .marks_stale = true},
    {"releases/{release}/entries", ROUTE_LIST, "release_entries", SELECTION, .marks_stale = true},
    {"releases/{release}/verdicts", ROUTE_VERDICTS, NULL, "model|tp"},
    {"releases/{release}/coverage", ROUTE_COVERAGE, NULL, "model|tp|offset"},
    {"releases/{release}/proofs", ROUTE_LIST, "release_proofs", "model|tp"},
    {"releases/{release}/files", ROUTE_ARCHIVE, "release_files", SELECTION},
    {"releases/{release}/files/{shape}", ROUTE_FILE, "release_files"},
    {"changes", ROUTE_LIST, "channel_changes", "device|channel"},
    {"regressions", ROUTE_LIST, "regressions", "device|channel"},
    {"compare/{from}/{to}", ROUTE_OBJECT, "comparison"},
    {"compare/{from}/{to}/changes", ROUTE_LIST, "changes", "verdict", .finish_item = drop_ids},
    {"models", ROUTE_LIST, "models", "model"},
    {"shapes/{shape}", ROUTE_OBJECT, "shape"},
    {"cells/{cell}", ROUTE_OBJECT, "cell"},
    {"cells/{cell}/trials", ROUTE_LIST, "cell_trials",
     "environment|campaign|status|phase|config|sort|order"},
    {"cells/{cell}/configs", ROUTE_LIST, "cell_configs", "environment", "environment"},
    {"cells/{cell}/effects", ROUTE_LIST, "cell_effects", "environment", "environment"},
    {"cells/{cell}/winners", ROUTE_LIST, "cell_winners", "device"},
    {"fleet", ROUTE_OBJECT, "fleet"},
    {"cards", ROUTE_LIST, "cards", "device"},
    {"cards/{card}", ROUTE_OBJECT, "card", PERIOD, .of_last_day = true},
    {"cards/{card}/activity", ROUTE_LIST, "card_activity", PERIOD, .of_last_day = true},
    {"cards/{card}/events", ROUTE_LIST, "card_events", PERIOD, .of_last_day = true},
    {"cards/{card}/campaigns", ROUTE_LIST, "card_campaigns", PERIOD, .of_last_day = true},
    {"cards/{card}/failures", ROUTE_LIST, "card_failures", PERIOD, .of_last_day = true},
    {"search", ROUTE_LIST, "search", "q|kind", "q"},
    {0},
};

char *route_parameters(const struct route *route) {
    const char *own = route->parameters ? route->parameters : "";
    const char *shared = route->kind == ROUTE_LIST ? "limit|offset|format" : "";
    return xasprintf("%s%s%s", own, *own && *shared ? "|" : "", shared);
}

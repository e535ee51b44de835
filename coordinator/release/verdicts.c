#include "coordinator/release/verdicts.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/release/view.h"
#include "db/releases.h"
#include "engine/verdict/wording.h"

enum {
    /* Each model's entries are read, and a release may have hundreds of models. */
    MAX_VERDICTS = 12
};

json_t *release_verdicts(struct db *db, int64_t release, const char *model, int64_t tp,
                         struct error *error) {
    struct arena arena = {0};
    json_t *all = arena_json(&arena, db_release_models(db, release, error)), *each;
    json_t *chosen = arena_json(&arena, json_array());
    size_t i;
    json_int_t total = 0;
    json_array_foreach (all, i, each) {
        if ((!model || text_equal(model, json_get_string(each, "name", NULL))) &&
            (!tp || tp == json_get_int(each, "tp", 1)) && total++ < MAX_VERDICTS)
            json_array_append(chosen, each);
    }
    struct release *part = all ? release_view_of_models(db, release, chosen, error) : NULL;
    json_t *answer = NULL;
    if (part) {
        struct verdicts verdicts = verdicts_of(part, chosen, NULL, 0, &arena);
        answer = json_pack("{sI so}", "total", total, "items", verdicts_json(&verdicts));
    }
    release_free(part);
    arena_clear(&arena);
    return answer;
}

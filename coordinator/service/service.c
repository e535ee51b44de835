#include "coordinator/service/service.h"

#include "common/base/memory.h"
#include "common/base/text.h"

static const struct operation *find_operation(const char *name) {
    const struct operation *const tables[] = {campaign_operations, release_operations,
                                              proof_operations, prune_operations};
    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
        for (const struct operation *entry = tables[i]; entry->name; entry++)
            if (text_equal(entry->name, name))
                return entry;
    return NULL;
}

json_t *service_call(struct db *db, const char *operation, const json_t *arguments,
                     struct error *error) {
    const struct operation *found = find_operation(operation);
    if (!found) {
        error_set(error, ERROR_INPUT, "this tunefleet has no operation \"%.64s\"", operation);
        return NULL;
    }
    if (arguments && !json_is_object(arguments)) {
        error_set(error, ERROR_INPUT, "the arguments of \"%s\" must be an object", found->name);
        return NULL;
    }
    return found->run(db, arguments, error);
}

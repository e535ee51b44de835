/* The operations that store and list proofs. docs/prove.md gives the document. */
#include "db/proofs.h"
#include "common/base/json.h"
#include "common/proof/proof.h"
#include "coordinator/service/service.h"
#include "db/releases.h"

/* {"proof"}. Its figures and verdicts are worked out again from its rounds. Gives {"proof": id}. */
static json_t *store_proof(struct db *db, const json_t *arguments, struct error *error) {
    struct proof *proof = proof_from_json(json_object_get(arguments, "proof"), error);
    struct arena arena = {0};
    struct release_heading heading;
    bool known = proof && db_release_heading(db, proof->release, &arena, &heading, error);
    json_t *document = known ? proof_to_json(proof) : NULL;
    int64_t id = 0;
    bool ok = document && db_add_proof(db, proof->release, document, &id, error);
    json_decref(document);
    arena_clear(&arena);
    proof_free(proof);
    return ok ? json_pack("{sI}", "proof", (json_int_t)id) : NULL;
}

/* {"release"} */
static json_t *list_proofs(struct db *db, const json_t *arguments, struct error *error) {
    return db_proofs(db, json_get_int(arguments, "release", 0), error);
}

const struct operation proof_operations[] = {
    {"store_proof", store_proof},
    {"proofs", list_proofs},
    {0},
};

#include "db/proofs.h"

#include "db/query.h"

enum {
    MAX_PROOFS = 50
};

bool db_add_proof(struct db *db, int64_t release, const json_t *document, int64_t *id,
                  struct error *error) {
    return db_int(db,
                  SQL("WITH known AS (SELECT id FROM proofs WHERE release = $1 AND document = $2),"
                      "added AS (INSERT INTO proofs (release, document) SELECT $1, $2"
                      "  WHERE NOT EXISTS (SELECT FROM known) RETURNING id) "
                      "SELECT id FROM known UNION ALL SELECT id FROM added",
                      sql_int(release), sql_json(document)),
                  id, error);
}

json_t *db_proofs(struct db *db, int64_t release, struct error *error) {
    return db_column(db,
                     SQL("SELECT document || jsonb_build_object('proof', id) FROM proofs "
                         "WHERE release = $1 ORDER BY id DESC LIMIT $2",
                         sql_int(release), sql_int(MAX_PROOFS)),
                     error);
}

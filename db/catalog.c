#include "db/catalog.h"

#include "db/query.h"

/* Looks first, since an insert that conflicts still uses up an id. The second look finds a row
 * that another connection made in between. */
static bool intern(struct db *db, const struct sql *find, const char *insert, int64_t *id,
                   struct error *error) {
    return db_int(db, find, id, error) &&
           (*id || db_int(db, &(struct sql){insert, find->values}, id, error)) &&
           (*id || db_int(db, find, id, error));
}

bool db_intern_problem(struct db *db, const char *kernel, const json_t *problem, int64_t *id,
                       struct error *error) {
    return intern(db,
                  SQL("SELECT id FROM problems WHERE kernel = $1 AND problem = $2",
                      sql_text(kernel), sql_json(problem)),
                  "INSERT INTO problems (kernel, problem) VALUES ($1, $2) "
                  "ON CONFLICT DO NOTHING RETURNING id",
                  id, error);
}

bool db_store_configs(struct db *db, const json_t *configs, struct error *error) {
    return db_run(db,
                  SQL("INSERT INTO configs (config) SELECT value FROM jsonb_array_elements($1) "
                      "WHERE (SELECT id FROM configs WHERE config = value) IS NULL "
                      "ON CONFLICT DO NOTHING",
                      sql_json(configs)),
                  error);
}

bool db_intern_config(struct db *db, const json_t *config, int64_t *id, struct error *error) {
    return intern(db, SQL("SELECT id FROM configs WHERE config = $1", sql_json(config)),
                  "INSERT INTO configs (config) VALUES ($1) ON CONFLICT DO NOTHING RETURNING id",
                  id, error);
}

json_t *db_problems_with_kin(struct db *db, const json_t *problems, const json_t *kernels,
                             struct error *error) {
    return db_column(db,
                     SQL("WITH given AS (SELECT jsonb_array_elements_text($1)::integer AS id) "
                         "TABLE given UNION SELECT id FROM problems WHERE kernel IN ("
                         "  SELECT kernel FROM problems JOIN given USING (id) WHERE $2 ? kernel)",
                         sql_json(problems), sql_json(kernels)),
                     error);
}

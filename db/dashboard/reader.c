#include "db/dashboard/reader.h"

#include "common/base/memory.h"
#include "db/connection.h"
#include "db/query.h"

/* Reading comes from PostgreSQL's own role: a GRANT would enter dumps, and stop their restoring on
 * a server that lacks our role. */
char *db_reader_create(const char *embedded_uri, struct error *error) {
    struct db *db = db_open(embedded_uri, error);
    bool ok = db && db_script(db,
                              "DO $$ BEGIN"
                              "  CREATE ROLE tunefleet_dashboard LOGIN IN ROLE pg_read_all_data;"
                              "EXCEPTION WHEN duplicate_object OR unique_violation THEN END $$",
                              error);
    db_close(db);
    return ok ? xasprintf("%s&user=tunefleet_dashboard", embedded_uri) : NULL;
}

/* The queries of one request see one snapshot, and leave the cores to the coordinator. Every
 * setting ends with its transaction, since a pooler may then give the session to a writer. */
#define BEGIN_REQUEST                                                                              \
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"                                             \
    "SET LOCAL statement_timeout = '20s'; SET LOCAL max_parallel_workers_per_gather = 0;"          \
    "SET LOCAL work_mem = '32MB'; SET LOCAL random_page_cost = 1.5"
/* The search path is fixed first, since "$user" in it would change its meaning with the role. */
#define GIVE_UP_WRITING                                                                            \
    "SELECT set_config('search_path', relnamespace::regnamespace::text, true)"                     \
    "  FROM pg_class WHERE oid = 'trials'::regclass;"                                              \
    "SET LOCAL ROLE pg_read_all_data"

static bool prepare_requests(struct db *db, bool *could_write, struct error *error) {
    int64_t writes = 0, member = 0;
    bool ok = db_int(db,
                     SQL("SELECT bool_or(has_table_privilege(oid, 'INSERT, UPDATE, DELETE')) "
                         "FROM pg_class WHERE relkind = 'r' AND relnamespace = ("
                         "  SELECT relnamespace FROM pg_class WHERE oid = 'trials'::regclass)"),
                     &writes, error) &&
              db_int(db,
                     SQL("SELECT pg_has_role(oid, 'MEMBER') FROM pg_roles "
                         "WHERE rolname = 'pg_read_all_data'"),
                     &member, error);
    *could_write = writes && !member;
    db_set_transaction_start(db,
                             writes && member ? BEGIN_REQUEST ";" GIVE_UP_WRITING : BEGIN_REQUEST);
    return ok;
}

struct db *db_reader_open(const char *uri, bool *could_write, struct error *error) {
    struct db *db = db_open_read_only(uri, error);
    if (db && prepare_requests(db, could_write, error))
        return db;
    db_close(db);
    return NULL;
}

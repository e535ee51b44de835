/* Brings a database to this program's schema: db/migrations/NNN_name.sql, each applied once. */
#include "common/base/resource.h"
#include "db/connection.h"
#include "db/query.h"

#include <stdlib.h>

extern const struct resource db_migrations[];

static int64_t version_of(const struct resource *migration) {
    return strtoll(migration->name, NULL, 10);
}

/* A new array of the applied versions, ascending. */
static json_t *applied_versions(struct db *db, struct error *error) {
    /* Another process may have made the table while we waited for the lock. A scan of pg_class sees
     * it, where a look-up by name may use a stale cache. */
    int64_t exists;
    if (!db_int(db,
                SQL("SELECT count(*) FROM pg_class WHERE relname = 'tunefleet_migrations' "
                    "AND pg_table_is_visible(oid)"),
                &exists, error))
        return NULL;
    if (!exists)
        return json_array();
    return db_column(db, SQL("SELECT version FROM tunefleet_migrations ORDER BY version"), error);
}

static bool contains(const json_t *versions, int64_t version) {
    for (size_t i = 0; i < json_array_size(versions); i++)
        if (json_integer_value(json_array_get(versions, i)) == version)
            return true;
    return false;
}

/* Finds the first migration that is not applied, or NULL. */
static bool find_pending(struct db *db, const struct resource **pending, struct error *error) {
    json_t *versions = applied_versions(db, error);
    if (!versions)
        return false;
    *pending = NULL;
    long long known = 0;
    for (const struct resource *migration = db_migrations; migration->name; migration++) {
        known = version_of(migration);
        if (!*pending && !contains(versions, known))
            *pending = migration;
    }
    long long stored = json_integer_value(json_array_get(versions, json_array_size(versions) - 1));
    json_decref(versions);
    if (stored > known)
        return error_set(error, ERROR_INPUT,
                         "a newer tunefleet wrote this database (schema %lld; this one knows "
                         "%lld): upgrade tunefleet",
                         stored, known);
    return true;
}

static bool apply(struct db *db, const struct resource *migration, struct error *error) {
    return (db_script(db,
                      "CREATE TABLE IF NOT EXISTS tunefleet_migrations (version integer PRIMARY "
                      "KEY, name text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now())",
                      error) &&
            db_script(db, migration->bytes, error) &&
            db_run(db,
                   SQL("INSERT INTO tunefleet_migrations (version, name) VALUES ($1, $2)",
                       sql_int(version_of(migration)), sql_text(migration->name)),
                   error)) ||
           error_prefix(error, "migration %s", migration->name);
}

/* Compilers' messages hold characters such as curly quotes. An encoding that lacks them would
 * refuse every commit with such a message. */
static bool check_server(struct db *db, struct error *error) {
    PGconn *connection = db_connection(db, error);
    if (!connection)
        return false;
    int major = PQserverVersion(connection) / 10000;
    const char *encoding = PQparameterStatus(connection, "server_encoding");
    if (major < DB_OLDEST_MAJOR)
        return error_set(error, ERROR_INPUT, "this is PostgreSQL %d; tunefleet needs %d or later",
                         major, DB_OLDEST_MAJOR);
    return !encoding || text_is_choice(encoding, "UTF8|SQL_ASCII") ||
           error_set(error, ERROR_INPUT,
                     "the database's encoding is %s; make one with `createdb --encoding UTF8 "
                     "--template template0`",
                     encoding);
}

bool db_migrate(struct db *db, struct error *error) {
    const struct resource *pending;
    if (!check_server(db, error) || !find_pending(db, &pending, error))
        return false;
    if (!pending)
        return true;
    if (!db_begin(db, error))
        return false;
    bool ok = db_run(db, SQL("SELECT pg_advisory_xact_lock(hashtext('tunefleet migrate'))"), error);
    while (ok && (ok = find_pending(db, &pending, error)) && pending)
        ok = apply(db, pending, error);
    return db_end(db, ok, error);
}

bool db_require_current_schema(struct db *db, struct error *error) {
    const struct resource *pending;
    if (!find_pending(db, &pending, error))
        return false;
    if (pending)
        return error_set(error, ERROR_UNAVAILABLE,
                         "the database lacks migration %s, and this connection only reads: run "
                         "the coordinator or `tunefleet releases` on it first",
                         pending->name);
    return true;
}

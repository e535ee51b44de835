/* query_checks URI [PATTERN]: the connection and its queries, against an empty database. */
#include "common/base/json.h"
#include "db/query.h"
#include "tests/unit.h"

#include <math.h>
#include <stdlib.h>

static const char *uri;
static struct error error;
static const char AWKWARD[] = "'); DROP TABLE t; --\t\\N\n\"\xc3\xa9\"\r";

static int open_database(void **state) {
    struct db *db = *state = db_connect(uri, &error);
    return !db ||
           !db_script(db, "DROP TABLE IF EXISTS t; CREATE TABLE t (n integer UNIQUE, s text)",
                      &error);
}

static int close_database(void **state) {
    db_close(*state);
    return 0;
}

static int64_t count_rows(struct db *db) {
    int64_t count = -1;
    assert_true(db_int(db, SQL("SELECT count(*) FROM t"), &count, &error));
    return count;
}

static bool insert(struct db *db, int64_t number) {
    return db_run(db, SQL("INSERT INTO t (n) VALUES ($1)", sql_int(number)), &error);
}

static void values_keep_their_kind(void **state) {
    json_t *object = json_pack("{s[is]}", "a", 1, AWKWARD);
    json_t *row = db_row(*state,
                         SQL("SELECT $1 AS big, $2 AS real, $3 AS yes, $4 AS text, $5 AS object,"
                             "  $6 AS nan, $7 AS id, '2026-01-31 10:30:00.5+01'::timestamptz AS at",
                             sql_int(INT64_MAX), sql_real(0.1), sql_bool(true), sql_text(AWKWARD),
                             sql_json(object), sql_real(NAN), sql_id(0)),
                         &error);
    json_t *expected =
        json_pack("{sI sf sb ss so sn sn ss}", "big", (json_int_t)INT64_MAX, "real", 0.1, "yes", 1,
                  "text", AWKWARD, "object", object, "nan", "id", "at", "2026-01-31T09:30:00Z");
    assert_true(json_equal(row, expected));
    json_decref(expected);
    json_decref(row);
}

static void copied_text_stays_text(void **state) {
    struct text rows = {0};
    db_copy_row(&rows, sql_int(1), sql_text(AWKWARD));
    db_copy_row(&rows, sql_int(2), sql_text(NULL));
    assert_true(db_copy(*state, "COPY t (n, s) FROM STDIN", &rows, &error));
    json_t *texts = db_column(*state, SQL("SELECT s FROM t ORDER BY n"), &error);
    json_t *expected = json_pack("[sn]", AWKWARD);
    assert_true(json_equal(texts, expected));

    assert_false(db_copy(*state, "COPY t (n, s) FROM STDIN", &rows, &error));
    assert_int_equal(count_rows(*state), 2);
    json_decref(expected);
    json_decref(texts);
    text_free(&rows);
}

static void an_inner_failure_dooms_the_transaction(void **state) {
    assert_true(db_begin(*state, &error) && insert(*state, 1) && db_begin(*state, &error));
    assert_false(db_end(*state, false, &error));
    assert_false(db_end(*state, true, &error));
    assert_int_equal(count_rows(*state), 0);
}

static void an_ignored_error_is_no_commit(void **state) {
    assert_true(db_begin(*state, &error) && insert(*state, 1));
    assert_false(insert(*state, 1));
    assert_false(db_end(*state, true, &error));
    assert_int_equal(count_rows(*state), 0);
}

static void a_lost_connection_returns_only_outside_a_transaction(void **state) {
    uint64_t generation = db_generation(*state);
    assert_true(db_begin(*state, &error) && insert(*state, 1));
    assert_false(db_run(*state, SQL("SELECT pg_terminate_backend(pg_backend_pid())"), &error));
    assert_int_equal(error.kind, ERROR_UNAVAILABLE);
    assert_false(insert(*state, 2));
    assert_false(db_end(*state, false, &error));
    assert_int_equal(count_rows(*state), 0);
    assert_true(db_generation(*state) > generation);
}

static void a_reader_needs_the_schema_and_cannot_write(void **state) {
    assert_null(db_open_read_only(uri, &error));
    db_close(db_open(uri, &error));
    struct db *reader = db_open_read_only(uri, &error);
    assert_non_null(reader);
    assert_false(insert(reader, 1));
    assert_int_equal(count_rows(*state), 0);
    db_close(reader);
}

/* Over TLS, the end of some of these stays behind in OpenSSL's buffer. */
static void replies_of_any_size_arrive(void **state) {
    for (int64_t size = 1000; size < 200000; size += 1999) {
        /* A new connection's buffer has not grown yet. */
        db_close(*state);
        assert_non_null(*state = db_connect(uri, &error));
        json_t *text =
            db_value(*state, SQL("SELECT repeat('x', $1::integer)", sql_int(size)), &error);
        assert_int_equal(json_string_length(text), size);
        json_decref(text);
    }
}

#define CHECK(name) cmocka_unit_test_setup_teardown(name, open_database, close_database)

int main(int argc, char **argv) {
    uri = argv[1];
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    const struct CMUnitTest checks[] = {
        CHECK(values_keep_their_kind),
        CHECK(copied_text_stays_text),
        CHECK(an_inner_failure_dooms_the_transaction),
        CHECK(an_ignored_error_is_no_commit),
        CHECK(a_lost_connection_returns_only_outside_a_transaction),
        CHECK(a_reader_needs_the_schema_and_cannot_write),
        CHECK(replies_of_any_size_arrive),
    };
    return cmocka_run_group_tests(checks, NULL, NULL);
}

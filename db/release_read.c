#include "db/release_read.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "db/rows.h"

#include <string.h>

/* The entries of release $1 for the problems $2. Each is looked up by its key whatever the planner
 * believes, since its statistics lag behind a large import. */
#define WANTED_ENTRIES                                                                             \
    "(SELECT DISTINCT jsonb_array_elements_text($2)::integer AS id) wanted,"                       \
    "  LATERAL (SELECT * FROM cells WHERE problem_id = wanted.id OFFSET 0) c,"                     \
    "  LATERAL (SELECT * FROM release_entries WHERE release = $1 AND cell_id = c.id LIMIT 1) e "

/* Those of release $1 whose ids follow. */
#define ENVIRONMENTS                                                                               \
    "SELECT v.id, v.fingerprint, v.kernel, v.device_name, v.source_hash, v.simulated,"             \
    "  v.details || jsonb_build_object('backend', v.backend, 'device_name', v.device_name,"        \
    "    'source_hash', v.source_hash, 'simulated', v.simulated, 'fingerprint', v.fingerprint)"    \
    "    AS description,"                                                                          \
    "  (SELECT CASE WHEN n.id <> v.id THEN n.details END"                                          \
    "   FROM jobs j JOIN campaigns c ON c.id = j.campaign_id"                                      \
    "     JOIN environments n ON n.id = j.environment_id"                                          \
    "   WHERE n.kernel = v.kernel AND n.device_model = v.device_model"                             \
    "     AND n.simulated = v.simulated"                                                           \
    "     AND (c.channel = (SELECT channel FROM releases WHERE id = $1) OR c.release IN ("         \
    "       SELECT release_sources(unnest(ARRAY[r.id, h.release])) FROM releases r"                \
    "       LEFT JOIN channels h USING (device_model, channel) WHERE r.id = $1))"                  \
    "     AND (c.release IS NOT NULL OR NOT is_held_back(c))"                                      \
    "   ORDER BY coalesce(j.bound_at, n.seen_at) DESC, j.id DESC LIMIT 1) AS successor "           \
    "FROM (SELECT * FROM environments ORDER BY id) v WHERE v.id = ANY "

/* What an entry gains from its decision is one column, so that imported entries stay small. */
static const char ENTRIES[] =
    "WITH wrong AS MATERIALIZED ("
    "  SELECT * FROM found_wrong($1, (SELECT channel FROM releases WHERE id = $1))) "
    "SELECT c.problem_id, c.id AS cell, c.batch, e.in_file, w.campaign AS wrong_in,"
    "  (SELECT config FROM configs WHERE id = e.config_id),"
    "  CASE WHEN e.decision_id IS NULL AND EXISTS (TABLE imported_times)"
    "    THEN imported_time($1, e.cell_id, e.config_id) END AS imported,"
    "  (SELECT to_json(decided) FROM (SELECT d.*, true AS measured, d.id AS decision,"
    "       j.campaign_id AS campaign, d.task_id AS task, d.environment_id AS environment,"
    "       j.kernel_hash,"
    "       (SELECT config FROM configs WHERE id = d.default_config_id) AS default_config"
    "     FROM decisions d JOIN jobs j ON j.id = d.job_id WHERE d.id = e.decision_id) decided)"
    "    AS decided "
    "FROM " WANTED_ENTRIES
    "  LEFT JOIN wrong w ON w.cell_id = e.cell_id AND w.config_id = e.config_id "
    "ORDER BY c.problem_id, c.batch";

struct stored_kernel {
    const char *hash, *manifest;
    bool built_in;
};

#define ROW struct stored_kernel
static const struct row_type KERNEL = ROW_TYPE(COLUMN(hash), COLUMN(manifest), COLUMN(built_in));
#undef ROW

struct reader {
    struct db *db;
    struct release *release;
    struct sql_value number, problems;
    json_t *environments, *kernels; /* the ids and hashes that the entries name */
};

static bool read_shapes(struct reader *reader, struct error *error) {
    struct release *release = reader->release;
    release->shapes = db_structs(
        reader->db,
        SQL("SELECT id AS problem_id, kernel, problem, (SELECT file_id FROM release_files"
            "  WHERE release = $1 AND problem_id = p.id) FROM problems p "
            "WHERE id IN (SELECT jsonb_array_elements_text($2)::integer) "
            "ORDER BY kernel, id",
            reader->number, reader->problems),
        &RELEASE_SHAPE, &release->arena, &release->shape_count, error);
    return release->shapes;
}

static void note_origin(struct reader *reader, const struct release_entry *entry) {
    if (!json_contains_text(reader->kernels, entry->kernel_hash))
        json_array_append_new(reader->kernels, json_string(entry->kernel_hash));
    json_array_append_new(reader->environments, json_integer(entry->environment));
}

static void drop_empty_shapes(struct release *release) {
    size_t kept = 0;
    for (size_t i = 0; i < release->shape_count; i++)
        if (release->shapes[i].entry_count)
            release->shapes[kept++] = release->shapes[i];
    release->shape_count = kept;
}

static bool read_entries(struct reader *reader, struct error *error) {
    struct release *release = reader->release;
    json_t *rows =
        arena_json(&release->arena,
                   db_rows(reader->db, SQL(ENTRIES, reader->number, reader->problems), error));
    if (!rows)
        return false;
    size_t count;
    struct release_entry *entries = rows_read(&RELEASE_ENTRY, rows, &release->arena, &count);
    g_autoptr(GHashTable) shapes = release_shapes_by_id(release);
    for (size_t i = 0; i < count; i++) {
        json_t *decided = json_object_get(json_array_get(rows, i), "decided");
        if (json_is_object(decided)) {
            row_read(&RELEASE_ENTRY, decided, &entries[i], &release->arena);
            note_origin(reader, &entries[i]);
        }
        struct release_shape *shape = g_hash_table_lookup(shapes, &entries[i].problem_id);
        if (!shape->entry_count++)
            shape->entries = &entries[i];
    }
    drop_empty_shapes(release);
    return true;
}

static bool read_files(struct reader *reader, struct error *error) {
    struct release *release = reader->release;
    json_t *ids = arena_json(&release->arena, json_array());
    for (size_t i = 0; i < release->shape_count; i++)
        json_array_append_new(ids, json_integer(release->shapes[i].file_id));
    release->files =
        db_structs(reader->db,
                   SQL("SELECT id AS file_id, layout, device_name, name, content FROM files "
                       "WHERE id IN (SELECT jsonb_array_elements_text($1)::integer) ORDER BY id",
                       sql_json(ids)),
                   &RELEASE_FILE, &release->arena, &release->file_count, error);
    return release->files;
}

static bool read_environments(struct reader *reader, struct error *error) {
    struct release *release = reader->release;
    release->environments = db_structs(
        reader->db,
        SQL(ENVIRONMENTS "(ARRAY(SELECT DISTINCT jsonb_array_elements_text($2)::integer))",
            reader->number, sql_json(reader->environments)),
        &RELEASE_ENVIRONMENT, &release->arena, &release->environment_count, error);
    return release->environments;
}

static bool read_kernels(struct reader *reader, struct error *error) {
    struct release *release = reader->release;
    const struct stored_kernel *stored =
        db_structs(reader->db,
                   SQL("SELECT hash, built_in, coalesce(files->>'kernel.json', '{}') AS manifest "
                       "FROM kernels WHERE $1 ? hash",
                       sql_json(reader->kernels)),
                   &KERNEL, &release->arena, &release->kernel_count, error);
    if (!stored)
        return false;
    release->kernels =
        arena_array(&release->arena, release->kernel_count, sizeof *release->kernels);
    for (size_t i = 0; i < release->kernel_count; i++) {
        json_t *manifest = json_parse(stored[i].manifest, strlen(stored[i].manifest), error);
        if (!arena_json(&release->arena, manifest))
            return false;
        release->kernels[i] = (struct release_kernel){stored[i].hash, stored[i].built_in, manifest};
    }
    return true;
}

struct release *db_release_read(struct db *db, int64_t number, const json_t *problems,
                                struct error *error) {
    struct release *release = xcalloc(1, sizeof *release);
    release->heading.release = number;
    if (!number || !json_array_size(problems))
        return release;
    struct reader reader = {db,
                            release,
                            sql_int(number),
                            sql_json(problems),
                            arena_json(&release->arena, json_array()),
                            arena_json(&release->arena, json_array())};
    if (!read_shapes(&reader, error) || !read_entries(&reader, error) ||
        !read_files(&reader, error) || !read_environments(&reader, error) ||
        !read_kernels(&reader, error)) {
        release_free(release);
        return NULL;
    }
    release_link(release);
    return release;
}

struct release_environment *db_release_environments(struct db *db, int64_t number,
                                                    struct arena *arena, size_t *count,
                                                    struct error *error) {
    return db_structs(db,
                      SQL(ENVIRONMENTS "(ARRAY(SELECT DISTINCT d.environment_id"
                                       "  FROM release_entries e JOIN decisions d"
                                       "    ON d.id = e.decision_id WHERE e.release = $1))",
                          sql_int(number)),
                      &RELEASE_ENVIRONMENT, arena, count, error);
}

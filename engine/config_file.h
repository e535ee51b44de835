/* A config file's entries, and what the engine would make of it (docs/models.md lists the
 * checks). */
#pragma once

#include "common/base/hash.h"
#include "engine/layout.h"

enum severity {
    SEVERITY_WARNING,
    SEVERITY_ERROR,
};

struct lint_finding {
    enum severity severity;
    const char *code;
    char *message;
    int64_t *batches; /* of the entries meant; none if it is about the whole file */
    size_t batch_count;
};

struct config_file {
    struct file_name name; /* its layout is NULL if the name could not be parsed */
    json_t *problem;       /* of `layout_name_problem`; may be NULL */
    /* Ascending by their keys, as the kernel would run them: numbers are integers, a clamped tile
     * has its clamped value, and keys that are no launch setting are gone. An entry that cannot
     * launch or gives wrong numbers is left out. */
    struct file_entry *entries;
    size_t entry_count;
    struct lint_finding *findings;
    size_t finding_count;
    size_t errors, warnings;
    /* Of the plugin's table: its checksum, and whether any of its entries leaves stock. */
    char checksum[HASH_TEXT_SIZE];
    bool replaces_stock;
    const char *foreign_sign; /* what in its name or bytes is like another engine's, or NULL */
};

/* The most bytes that are read of a file with this name. */
size_t config_file_limit(const char *name);
/* Fails only if the file cannot be read or is too large: faults in it are findings. */
MUST_CHECK bool config_file_read(const char *path, struct config_file *file, struct error *error);
/* The same from a name without folders and the file's bytes. */
void config_file_parse(const char *name, const char *bytes, size_t length,
                       struct config_file *file);
/* Accepts a zeroed one. */
void config_file_free(struct config_file *file);

/* Adds a finding. One that repeats another adds its `batch` (-1: the whole file) to that one. */
void config_file_report(struct config_file *file, enum severity severity, const char *code,
                        int64_t batch, const char *format, ...) PRINTF_LIKE(5, 6);
/* Adds an entry. Takes a reference to `problem`, which may be NULL, and takes over `config`. */
struct file_entry *config_file_add(struct config_file *file, json_t *problem, int64_t batch,
                                   json_t *config);

/* `path` itself, or if it is a folder, the config files below it in order of name. Hidden folders
 * and links to folders are not entered. The caller frees the list with `g_strfreev`. */
char **config_file_list(const char *path, struct error *error);

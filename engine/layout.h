/* A layout is one format of config files, with the code that owns its names, bytes, look-up rule,
 * lint and place. A kernel chooses one with "export" in its kernel.json. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>
#include <stdint.h>

enum {
    LAYOUT_MAX_FILE_NAME = 255,
    LAYOUT_MAX_KEYS = 6,
};

struct config_file;
struct layout;

/* One config of a file. */
struct file_entry {
    json_t *problem;
    int64_t batch;
    json_t *config;
    bool filler; /* of a file that was read: the engine's default, which nobody tuned */
};

/* The keys that lead to an entry in its file, the outermost first. Unused ones are 0. */
struct entry_keys {
    int64_t at[LAYOUT_MAX_KEYS];
};

/* A file's name without folders, taken apart. */
struct file_name {
    const struct layout *layout;
    char text[LAYOUT_MAX_FILE_NAME + 1];
    char device[LAYOUT_MAX_FILE_NAME + 1];
    bool sglang_spelling;
};

struct layout {
    const char *id;     /* "export" in kernel.json; stored with each file */
    const char *kernel; /* the built-in kernel that earns these names; NULL: any kernel */
    const char *kind;   /* of the layers that it serves, as `shapes` calls them */
    const char *layers; /* the same for people: "dense layers" */
    /* The engine's flags that choose what runs those layers, as "a|b"; NULL if it has none. */
    const char *switches;
    const char *pattern; /* a shell pattern for its names, which also takes misspelt ones */
    /* The fields of a problem that its files record, ending with NULL. NULL: all of them. */
    const char *const *fields;
    /* Problems with one file name share that file. Without this, they clash. */
    bool many_problems;
    bool decode_only; /* its batch counts sequences, and a prefill runs another kernel */

    /* Where the engine looks: in the folder that its variable names, then in this folder of its
     * package (NULL: none). */
    bool in_config_folder;
    const char *package_folder;
    /* Only tunefleet's plugin reads it, and its kernel is a race (common/kernel/race.h). That race
     * needs `plugin_kernel` to be tuned too. */
    bool in_plugin;
    const char *plugin_kernel;
    const struct layout *replaces; /* whose kernel is among the implementations of that race */

    /* The rest is called through the functions below and in config_file.h. */

    /* Changes a `card_word` further, in place of the old one. NULL: it stays. */
    char *(*spell_device)(char *word);
    char *(*file_name)(const char *kernel, const json_t *problem, const char *device,
                       struct error *error);
    /* Finds the device in `name->text`. Returns what was expected where it goes astray, or NULL. */
    const char *(*parse_name)(struct file_name *name);
    json_t *(*name_problem)(const struct file_name *name, struct error *error);
    struct entry_keys (*keys)(const json_t *problem, int64_t batch);
    /* Bit i is set if key i must be met exactly. Of the others, the nearest wins. */
    unsigned exact_keys;
    /* Reports what is wrong with the name alone. May be NULL. */
    void (*lint_name)(struct config_file *file);
    /* Adds the entries of a JSON object to the file, and reports what is wrong with them. */
    void (*read)(struct config_file *file, json_t *content);
    /* The entries ascend by their keys, and no two have the same. */
    char *(*render)(const struct file_entry *entries, size_t count, const json_t *notes);
};

/* Every layout, ending with NULL. */
extern const struct layout *const layouts[];
/* "kernel=NAME,..." files, which only tunefleet's users read. */
extern const struct layout layout_own;

/* NULL if there is none of this id. */
const struct layout *layout_find(const char *id);
/* The layout that a kernel's results get: the one that its manifest asks for if the kernel earns it
 * and was timed on a real card, else `layout_own`. */
const struct layout *layout_of_kernel(const json_t *manifest, bool simulated);
#define LAYOUT_NAMES                                                                               \
    "N=, E=, headdim=, choices= or kernel= at the start, or a LoRA step such as _SHRINK at the "   \
    "end"
/* The layout whose pattern takes this name, or NULL. */
const struct layout *layout_of_name(const char *text);
/* The layout that this built-in kernel earns, or NULL. */
const struct layout *layout_earned_by(const char *kernel);
/* Whether only `--plugin` tunes this kernel. */
bool layout_serves_plugin(const char *kernel);
/* Whether the engine itself looks for its files anywhere. */
bool layout_is_served(const struct layout *layout);
/* Whether the engine or the plugin does. */
bool layout_reaches_server(const struct layout *layout);
/* Whether its kernel is among the built-in ones. */
bool layout_is_tunable(const struct layout *layout);

/* A device's name as the layout's file names spell it. A spelt name stays. The caller frees. */
char *layout_device_name(const struct layout *layout, const char *reported, struct error *error);
/* Whether two names mean one card to the layout's files; with a NULL layout, to any layout's. */
bool layout_same_device(const struct layout *layout, const char *left, const char *right);

/* The name of the file that holds `problem`. It has no '/'. The caller frees. */
char *layout_file_name(const struct layout *layout, const char *kernel, const json_t *problem,
                       const char *reported_device, struct error *error);
MUST_CHECK bool layout_parse_name(const char *text, struct file_name *name, struct error *error);
/* Whether two names differ in nothing but their device. */
bool layout_same_but_device(const struct file_name *left, const struct file_name *right);
/* A new object with the fields of a problem that the name shows. Fails, and says why, if no
 * built-in kernel's configs go into such a file. */
json_t *layout_name_problem(const struct file_name *name, struct error *error);
/* A new object with the fields of `problem` that the layout's files record. An imported entry has
 * only these. */
json_t *layout_recorded_problem(const struct layout *layout, const json_t *problem);

/* Whether two entries would lie under the same keys of one file. */
bool layout_same_place(const struct layout *layout, const struct file_entry *left,
                       const struct file_entry *right);
/* A file's bytes, from entries in any order. Of those in the same place, the first is written.
 * `notes` are the survey's for the entry that the file follows, or NULL if none was measured. The
 * caller frees. */
char *layout_render(const struct layout *layout, const struct file_entry *entries, size_t count,
                    const json_t *notes);
/* The entry that the engine takes for a cell, or NULL if it finds none. */
const struct file_entry *layout_look_up(const struct layout *layout,
                                        const struct file_entry *entries, size_t count,
                                        const json_t *problem, int64_t batch);
/* A new object with a config's keys in the order of the engine's own files, then the rest by
 * name. */
json_t *layout_order_config(const json_t *config);

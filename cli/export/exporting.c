#include "cli/export/exporting.h"

#include "cli/export/advice.h"
#include "cli/export/container.h"
#include "cli/export/folder.h"
#include "cli/export/naming.h"
#include "cli/export/summary.h"
#include "cli/targets/targets.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "engine/vllm/plugin.h"

#include <stdlib.h>

const struct option_spec export_options[] = {
    {"out", OPTION_TEXT, "DIR", "write the config files and their manifest here",
     .known_as = "save-dir|save-path"},
    {"install", OPTION_FLAG, NULL,
     "put them where vLLM looks, keeping a copy of what they replace"},
    {"container", OPTION_TEXT, "IMAGE",
     "with --out: also write a Containerfile layer on this vLLM image, and the equivalent mounts"},
    {"device-name", OPTION_TEXT, "NAME",
     "name the files for this device, as vLLM's log spells it; \"all\": each name of the card",
     .repeats = true},
    {"partial", OPTION_FLAG, NULL, "accept missing and stale cells, and write what there is"},
    {0},
};

struct export {
    const struct options *options;
    struct session *session;
    int lock; /* of --out, from before the release is read, so that the last writer is the newest */
    struct selection selection;
    bool after_campaign;
    struct named_files named;
    struct summary summary;
};

static bool check_folder(const char *folder, struct error *error) {
    struct manifest manifest = {0};
    bool ok = folder_require_writable(folder, error) && manifest_read(folder, &manifest, error);
    manifest_free(&manifest);
    return ok;
}

static bool locate(const struct options *options, struct vllm_install *vllm, struct error *error) {
    bool ok = targets_find_vllm(options, vllm, error);
    for (const struct layout *const *layout = layouts; ok && *layout; layout++) {
        g_autofree char *folder = vllm_layout_folder(vllm, *layout);
        ok = !folder || !folder_exists(folder) || check_folder(folder, error);
    }
    return ok || error_prefix(error, "--install");
}

bool export_check(const struct options *options, struct error *error) {
    const char *out = options_text(options, "out"), *image = options_text(options, "container");
    if (image && !out)
        return error_set(error, ERROR_INPUT, "--container needs --out, the image's build folder");
    struct vllm_install vllm = {0};
    bool ok = naming_check(options, error) && (!image || container_check(image, error)) &&
              (!options_given(options, "install") || locate(options, &vllm, error)) &&
              (!out || check_folder(out, error) || error_prefix(error, "choose another --out"));
    vllm_install_free(&vllm);
    return ok;
}

static void hold_back(struct export *export, char *name) {
    if (!g_ptr_array_find_with_equal_func(export->summary.held_back, name, g_str_equal, NULL))
        g_ptr_array_add(export->summary.held_back, name);
}

static bool is_barred(const struct export *export, const struct named_file *named) {
    return named->file->wrong_in && !options_given(export->options, "partial");
}

/* Writes the files of one layout, or with NULL of all but the plugin's. vLLM serves every batch
 * size from the nearest entry, so a truncated file can be slower than none. */
static bool write_files(struct export *export, const char *folder, const struct layout *only,
                        bool allow_truncated, struct error *error) {
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    for (size_t i = 0; i < export->named.count; i++) {
        struct named_file *named = &export->named.items[i];
        if ((only && named->layout != only) || named->layout->in_plugin || is_barred(export, named))
            continue;
        if (!named->truncated || allow_truncated || options_given(export->options, "partial"))
            g_ptr_array_add(files, named);
        else
            hold_back(export, named->name);
    }
    return folder_export(folder, export->selection.release, files,
                         export->after_campaign ? NULL : export->session, &export->summary.changes,
                         error);
}

/* A size that a table lacks is left to stock, so a truncated one is safe. */
static bool write_plugin(struct export *export, const char *site, struct error *error) {
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (size_t i = 0; i < export->named.count; i++) {
        struct named_file *named = &export->named.items[i];
        if (named->layout->in_plugin && !is_barred(export, named))
            g_ptr_array_add(tables, named);
    }
    /* A plugin that is there follows the release, but is not put anywhere unasked. */
    bool asked = options_given(export->options, "plugin") && tables->len;
    if (!asked && (export->after_campaign || !plugin_present(site)))
        return true;
    g_autofree char *folder = g_build_filename(site, PLUGIN_PACKAGE, NULL);
    if (!folder_create(folder, 0755, error))
        return false;
    int lock = folder_lock(folder);
    bool ok = folder_export(folder, export->selection.release, tables,
                            export->after_campaign ? NULL : export->session,
                            &export->summary.changes, error) &&
              plugin_follow_tables(site, error);
    folder_unlock(&lock);
    if (ok && tables->len)
        export->summary.plugin_site = arena_text(&export->summary.arena, site);
    return ok;
}

/* Where --install puts the plugin. Without --plugin, not knowing that is no failure. */
static bool find_site(const struct options *options, char **site, struct error *error) {
    struct vllm_install vllm = {0};
    *site = targets_find_vllm(options, &vllm, error) ? vllm_site_folder(&vllm, error) : NULL;
    vllm_install_free(&vllm);
    return *site || !options_given(options, "plugin");
}

static void warn_of_shadows(const struct export *export) {
    for (size_t i = 0; i < export->named.count; i++) {
        const struct named_file *named = &export->named.items[i];
        g_autofree char *path = vllm_preferred_file(named->layout, named->name);
        if (path)
            log_warning("while " VLLM_FOLDER_VARIABLE " is set, vLLM reads %s instead", path);
    }
}

static void warn_of_other_versions(const struct export *export, const char *installed) {
    const struct text_counts *versions = &export->summary.overall.vllm_versions;
    for (size_t i = 0; i < versions->count; i++) {
        const struct text_count *version = &versions->items[i];
        if (!text_equal(version->text, installed))
            log_warning("this is vLLM %s, and %lld cell%s tuned on the kernel of %s; `tunefleet "
                        "recheck` times them again",
                        installed, (long long)version->cells,
                        version->cells == 1 ? " was" : "s were", version->text);
    }
}

static bool install_in(struct export *export, const char *folder, const struct layout *layout,
                       struct error *error) {
    if (naming_has_layout(&export->named, layout)) {
        if (!folder_create(folder, 0755, error))
            return false;
        if (!layout->package_folder)
            export->summary.variable_folder = arena_text(&export->summary.arena, folder);
    }
    int lock = folder_lock(folder);
    bool ok = write_files(export, folder, layout, false, error);
    folder_unlock(&lock);
    return ok;
}

static bool install(struct export *export, struct error *error) {
    struct summary *summary = &export->summary;
    struct vllm_install vllm;
    size_t before = file_changes_in_place(&summary->changes);
    bool ok = locate(export->options, &vllm, error);
    for (const struct layout *const *layout = layouts; ok && *layout; layout++) {
        g_autofree char *folder = vllm_layout_folder(&vllm, *layout);
        ok = !folder || install_in(export, folder, *layout, error);
    }
    g_autofree char *site = NULL;
    ok = ok && find_site(export->options, &site, error) && write_plugin(export, site, error);
    summary->installed_in = arena_text(&summary->arena, vllm.package);
    summary->installed = file_changes_in_place(&summary->changes) - before;
    if (ok) {
        warn_of_other_versions(export, vllm.version);
        warn_of_shadows(export);
    }
    vllm_install_free(&vllm);
    return ok;
}

static bool write_out(struct export *export, const char *out, struct error *error) {
    const char *image = options_text(export->options, "container");
    export->summary.out = out;
    return folder_create(out, 0755, error) &&
           write_files(export, out, NULL, export->after_campaign, error) &&
           write_plugin(export, out, error) && (!image || container_write(out, image, error));
}

static bool has_file_for_vllm(const struct export *export) {
    for (size_t i = 0; i < export->named.count; i++)
        if (layout_reaches_server(export->named.items[i].layout))
            return true;
    return false;
}

static bool judge(const struct export *export, struct error *error) {
    const struct selection *selection = &export->selection;
    bool clashed = false;
    for (size_t i = 0; i < export->summary.changes.count; i++) {
        const struct file_change *change = &export->summary.changes.items[i];
        if (change->action == FILE_CLASH)
            log_warning("did not overwrite %s: %s", change->path, change->reason);
        clashed |= change->action == FILE_CLASH;
    }
    for (size_t i = 0; i < export->named.count; i++) {
        const struct named_file *named = &export->named.items[i];
        if (is_barred(export, named))
            return error_set(error, ERROR_FAILED,
                             "%s was not written: campaign %lld found that one of its entries "
                             "gives wrong results. `tunefleet recheck` replaces the entry; "
                             "--partial writes the file as it is",
                             named->name, (long long)named->file->wrong_in);
    }
    if (clashed)
        return error_set(error, ERROR_FAILED,
                         "different problems need one file name: export each model to a folder of "
                         "its own, with --model, or remove the file");
    if (options_given(export->options, "install") && export->named.count &&
        !has_file_for_vllm(export))
        return error_set(error, ERROR_FAILED,
                         "nothing was installed: vLLM reads only files of its own kernels, tuned "
                         "on a real card");
    if (!selection->targets && options_given(export->options, "plugin") &&
        !export->summary.plugin_site)
        log_warning("release %lld has no choices for the plugin; `tunefleet tune --plugin` on a "
                    "real card makes them",
                    (long long)selection->release->heading.release);
    size_t missing = selection->missing.cells;
    size_t stale = export->after_campaign ? 0 : selection->stale.cells;
    if (!selection->targets || missing + stale == 0 || options_given(export->options, "partial"))
        return true;
    if (missing && stale)
        return error_set(error, ERROR_FAILED,
                         "%zu cells are missing or stale; --partial accepts that", missing + stale);
    return error_set(error, ERROR_FAILED, "%zu cell%s %s; --partial accepts that", missing + stale,
                     missing + stale == 1 ? " is" : "s are", missing ? "missing" : "stale");
}

static bool run(struct export *export, json_t **summary, struct error *error) {
    const struct options *options = export->options;
    const char *out = options_text(options, "out");
    if (!naming_apply(&export->selection, options, &export->named, error))
        return false;
    summary_start(&export->summary, &export->selection, &export->named, options);
    export->summary.after_campaign = export->after_campaign;
    bool released = export->selection.release->heading.release;
    bool ok = !released || !out || write_out(export, out, error);
    folder_unlock(&export->lock);
    ok = ok && (!released || !options_given(options, "install") || install(export, error));
    if (options_given(options, "json")) {
        *summary = summary_json(&export->summary);
        if (export->summary.variable_folder)
            json_object_set_new(*summary, "serve_environment",
                                json_pack("{so}", VLLM_FOLDER_VARIABLE,
                                          json_text(export->summary.variable_folder)));
    } else if (ok) {
        summary_print(&export->summary, options);
        fflush(stdout);
    }
    return ok && judge(export, error);
}

static void end(struct export *export) {
    folder_unlock(&export->lock);
    summary_free(&export->summary);
    named_files_free(&export->named);
    selection_free(&export->selection);
}

bool export_release(struct session *session, const struct options *options, const json_t *targets,
                    int64_t release, json_t **summary, struct error *error) {
    struct export export = {options, session, folder_lock(options_text(options, "out")),
                            .after_campaign = true};
    /* Another campaign may have ended since, and exported to the same folder. */
    bool ok = selection_of_channel(&export.selection, session, release, targets, error) &&
              run(&export, summary, error);
    end(&export);
    return ok;
}

bool export_as_asked(struct session *session, const struct options *options, json_t **summary,
                     struct error *error) {
    struct export export = {options, session, folder_lock(options_text(options, "out"))};
    g_autofree char *site = NULL;
    bool ok = !options_given(options, "install") || find_site(options, &site, error);
    bool there = plugin_present(site) || plugin_present(options_text(options, "out"));
    ok = ok &&
         selection_from_flags(&export.selection, session, options,
                              there ? CHOICES_IF_ANY : CHOICES_LEFT_OUT, error) &&
         run(&export, summary, error);
    end(&export);
    return ok;
}

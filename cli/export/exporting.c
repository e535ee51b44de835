#include "cli/export/exporting.h"

#include "cli/export/container.h"
#include "cli/export/figures.h"
#include "cli/export/folder.h"
#include "cli/export/manifest.h"
#include "cli/export/naming.h"
#include "cli/export/summary.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "engine/vllm/install.h"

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
    int lock; /* of --out, from before the release is read, so that the last writer is the newest */
    struct selection selection;
    bool after_campaign;
    json_t *named;
    json_t *summary;
};

static bool check_folder(const char *folder, struct error *error) {
    json_t *manifest = folder_require_writable(folder, error) ? manifest_read(folder, error) : NULL;
    json_decref(manifest);
    return manifest;
}

static bool locate(const struct options *options, struct vllm_install *vllm, struct error *error) {
    return (vllm_locate(options_text(options, "vllm"), options_text(options, "python"), vllm,
                        error) &&
            check_folder(vllm->dense_folder, error) && check_folder(vllm->moe_folder, error)) ||
           error_prefix(error, "--install");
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

static void hold_back(struct export *export, json_t *name) {
    json_t *held = json_object_get(export->summary, "held_back");
    for (size_t i = 0; i < json_array_size(held); i++)
        if (json_equal(json_array_get(held, i), name))
            return;
    json_array_append(held, name);
}

static bool is_barred(const struct export *export, const json_t *file) {
    return json_object_get(file, "wrong_in") && !options_given(export->options, "partial");
}

/* vLLM serves every batch size from the nearest entry, so a truncated file can be slower than none.
 * A new array of the files that `wanted` (NULL: any) accepts by name. */
static json_t *choose(struct export *export, bool (*wanted)(const char *), bool allow_truncated) {
    json_t *files = json_array(), *file;
    size_t i;
    json_array_foreach (export->named, i, file) {
        if ((wanted && !wanted(json_get_string(file, "name", ""))) || is_barred(export, file))
            continue;
        if (!json_get_bool(file, "truncated") || allow_truncated ||
            options_given(export->options, "partial"))
            json_array_append(files, file);
        else
            hold_back(export, json_object_get(file, "name"));
    }
    return files;
}

/* Takes over `files`. */
static bool write_files(struct export *export, const char *folder, json_t *files,
                        struct error *error) {
    bool ok = folder_export(folder, export->selection.view, files, !export->after_campaign,
                            json_object_get(export->summary, "changes"), error);
    json_decref(files);
    return ok;
}

static bool is_moe(const char *name) {
    return naming_is_for_vllm(name) && !naming_is_dense(name);
}

static size_t count_changes(const struct export *export, const char *actions) {
    size_t i, count = 0;
    json_t *change;
    json_array_foreach (json_object_get(export->summary, "changes"), i, change)
        count += text_is_choice(json_get_string(change, "action", ""), actions);
    return count;
}

static void warn_of_shadows(const struct export *export) {
    const char *first = getenv("VLLM_TUNED_CONFIG_FOLDER");
    size_t i;
    json_t *file;
    json_array_foreach (first ? export->named : NULL, i, file) {
        const char *name = json_get_string(file, "name", "");
        char *path = xasprintf("%s/%s", first, name);
        if (is_moe(name) && file_exists(path))
            log_warning("while VLLM_TUNED_CONFIG_FOLDER is set, vLLM reads %s instead", path);
        free(path);
    }
}

static void warn_of_other_versions(const struct export *export, const char *installed) {
    const json_t *overall = json_object_get(export->summary, "overall");
    const char *version;
    json_t *cells;
    json_object_foreach (json_object_get(overall, "vllm_versions"), version, cells)
        if (!text_equal(version, installed))
            log_warning("this is vLLM %s, and %lld cell%s tuned on the kernel of %s; `tunefleet "
                        "recheck` times them again",
                        installed, json_integer_value(cells),
                        json_integer_value(cells) == 1 ? " was" : "s were", version);
}

static bool install_in(struct export *export, const char *folder, bool (*wanted)(const char *),
                       struct error *error) {
    int lock = folder_lock(folder);
    bool ok = write_files(export, folder, choose(export, wanted, false), error);
    folder_unlock(&lock);
    return ok;
}

static bool install(struct export *export, struct error *error) {
    struct vllm_install vllm;
    size_t before = count_changes(export, "written|unchanged");
    bool ok = locate(export->options, &vllm, error) &&
              install_in(export, vllm.dense_folder, naming_is_dense, error) &&
              install_in(export, vllm.moe_folder, is_moe, error);
    json_object_set_new(export->summary, "installed_in", json_text(vllm.package));
    json_object_set_new(
        export->summary, "installed",
        json_integer((json_int_t)(count_changes(export, "written|unchanged") - before)));
    if (ok) {
        warn_of_other_versions(export, vllm.version);
        warn_of_shadows(export);
    }
    vllm_install_free(&vllm);
    return ok;
}

static bool write_out(struct export *export, const char *out, struct error *error) {
    const char *image = options_text(export->options, "container");
    json_object_set_new(export->summary, "out", json_text(out));
    return folder_create(out, 0755, error) &&
           write_files(export, out, choose(export, NULL, export->after_campaign), error) &&
           (!image || container_write(out, image, error));
}

static bool has_file_for_vllm(const struct export *export) {
    size_t i;
    json_t *file;
    json_array_foreach (export->named, i, file)
        if (naming_is_for_vllm(json_get_string(file, "name", "")))
            return true;
    return false;
}

static bool judge(const struct export *export, struct error *error) {
    const struct selection *selection = &export->selection;
    size_t i;
    json_t *change;
    json_array_foreach (json_object_get(export->summary, "changes"), i, change)
        if (json_object_get(change, "reason"))
            log_warning("did not overwrite %s: %s", json_get_string(change, "path", ""),
                        json_get_string(change, "reason", ""));
    json_t *file;
    json_array_foreach (export->named, i, file)
        if (is_barred(export, file))
            return error_set(error, ERROR_FAILED,
                             "%s was not written: campaign %lld found that one of its entries "
                             "gives wrong results. `tunefleet recheck` replaces the entry; "
                             "--partial writes the file as it is",
                             json_get_string(file, "name", ""),
                             (long long)json_get_int(file, "wrong_in", 0));
    if (count_changes(export, "clash"))
        return error_set(error, ERROR_FAILED,
                         "different problems need one file name: export each model to a folder of "
                         "its own, with --model, or remove the file");
    if (options_given(export->options, "install") && json_array_size(export->named) &&
        !has_file_for_vllm(export))
        return error_set(error, ERROR_FAILED,
                         "nothing was installed: vLLM reads only files of its own kernels, tuned "
                         "on a real card");
    size_t missing = selection_count(selection->missing);
    size_t stale = export->after_campaign ? 0 : selection_count(selection->stale);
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
    if (!(export->named = naming_apply(&export->selection, options, error)))
        return false;
    *summary = export->summary = summary_new(&export->selection, export->named, options);
    bool released = !json_is_null(export->selection.view);
    if (released && out && !write_out(export, out, error))
        return false;
    folder_unlock(&export->lock);
    if (released && options_given(options, "install") && !install(export, error))
        return false;
    if (!options_given(options, "json")) {
        summary_print(export->summary, options);
        summary_print_gaps(export->summary);
        fflush(stdout);
    }
    return judge(export, error);
}

static void end(struct export *export) {
    folder_unlock(&export->lock);
    json_decref(export->named);
    selection_free(&export->selection);
}

/* Another campaign may have ended since, and exported to the same folder. */
static json_t *view_or_successor(struct session *session, int64_t release, struct error *error) {
    json_t *view =
        session_call(session, "release", json_pack("{sI}", "release", (json_int_t)release), error);
    if (!view || json_get_bool(view, "current"))
        return view;
    json_t *place = json_pack("{sO sO}", "device_model", json_object_get(view, "device_model"),
                              "channel", json_object_get(view, "channel"));
    json_decref(view);
    return session_call(session, "release", place, error);
}

bool export_release(struct session *session, const struct options *options, const json_t *targets,
                    int64_t release, json_t **summary, struct error *error) {
    struct export export = {options, folder_lock(options_text(options, "out")),
                            .after_campaign = true};
    json_t *view = view_or_successor(session, release, error);
    if (view)
        selection_make(&export.selection, view, targets);
    bool ok = view && run(&export, summary, error);
    json_decref(view);
    end(&export);
    return ok;
}

bool export_as_asked(struct session *session, const struct options *options, json_t **summary,
                     struct error *error) {
    struct export export = {options, folder_lock(options_text(options, "out"))};
    bool ok = selection_from_flags(&export.selection, session, options, error) &&
              run(&export, summary, error);
    end(&export);
    return ok;
}

#include "cli/export/advice.h"

#include "cli/export/container.h"
#include "cli/export/naming.h"
#include "cli/export/suggest.h"
#include "cli/say.h"
#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "engine/verdict/wording.h"
#include "engine/vllm/install.h"

#include <stdio.h>
#include <stdlib.h>

struct kinds {
    bool served, simulated, wna16, foreign, plugin;
};

static struct kinds kinds_of(const struct summary *summary) {
    struct kinds kinds = {0};
    for (size_t i = 0; i < summary->selection->shape_count; i++) {
        const struct release_shape *shape = summary->selection->shapes[i];
        const struct layout *layout = layout_find(shape->file->layout);
        if (shape->simulated)
            kinds.simulated = true;
        else if (text_equal(shape->kernel, "native-wna16-gemm"))
            kinds.wna16 = true;
        else if (layout->in_plugin)
            kinds.plugin = true;
        else if (!layout_is_served(layout))
            kinds.foreign = true;
        else
            kinds.served = true;
    }
    return kinds;
}

static void say_export(const struct summary *summary, const struct options *options,
                       const char *flags) {
    struct text command = {0};
    suggest_command(&command, options, "export", true);
    text_printf(&command, " --release %lld",
                (long long)summary->selection->release->heading.release);
    for (size_t i = 0; i < options_count(options, "device-name"); i++) {
        text_printf(&command, " --device-name ");
        text_add_shell_word(&command, options_at(options, "device-name", i));
    }
    bool gaps = summary->selection->missing.count || summary->selection->stale.count;
    text_printf(&command, "%s %s", gaps ? " --partial" : "", flags);
    say_command(&command);
}

static void print_container_use(const char *out) {
    struct text command = {0};
    say("To add them to the image, or to mount them instead:");
    char *layer = xasprintf("%s/" CONTAINER_FILE, out),
         *mounts = xasprintf("%s/" CONTAINER_MOUNTS, out);
    text_printf(&command, "docker build --tag vllm-tuned --file ");
    text_add_shell_word(&command, layer);
    text_printf(&command, " ");
    text_add_shell_word(&command, out);
    say_command(&command);
    text_add_shell_word(&command, mounts);
    text_printf(&command, " [FLAGS OF docker run] IMAGE [ARGUMENTS]");
    say_command(&command);
    free(mounts);
    free(layer);
}

static void print_places(const struct summary *summary) {
    const char *folder = summary->installed ? summary->variable_folder : summary->out;
    for (const struct layout *const *layout = layouts; folder && *layout; layout++) {
        if (!layout_is_served(*layout) || !naming_has_layout(summary->named, *layout) ||
            (summary->installed && (*layout)->package_folder))
            continue;
        g_autofree char *sentence = vllm_explain_place(*layout, folder);
        say("%s", sentence);
    }
    if (summary->plugin_site && !summary->installed && summary->out) {
        struct text path = {0};
        g_autofree char *absolute = g_canonicalize_filename(summary->out, NULL);
        text_add_shell_word(&path, absolute);
        say("vLLM finds the plugin with PYTHONPATH=%s, or among its Python's packages.", path.data);
        text_free(&path);
    }
}

static void print_serving(const struct summary *summary, const struct options *options) {
    const struct verdicts *verdicts = &summary->selection->verdicts;
    for (const struct verdict *each = verdicts->items; each < verdicts->items + verdicts->count;
         each++) {
        if (each->advice != ADVICE_SERVE || !each->model)
            continue;
        struct text command = {0};
        const json_t *lora = json_object_get(each->model, "lora");
        suggest_words(&command,
                      *each->flags ? json_object_get(each->model, "serve_variables") : NULL);
        suggest_words(&command, json_object_get(lora, "serve_variables"));
        text_printf(&command, "%s", command.length ? " " : "");
        suggest_serve(&command, each->model, false);
        for (size_t i = 0; each->flags[i]; i++) {
            text_printf(&command, " ");
            text_add_shell_word(&command, each->flags[i]);
        }
        suggest_serve_flags(&command, options, "");
        say("To serve %s with them, and to compare that with stock:",
            json_get_string(each->model, "name", ""));
        say_command(&command);
        suggest_command(&command, options, "prove", true);
        suggest_serve_flags(&command, options, " --");
        say_command(&command);
    }
}

void advice_print_verdicts(const struct verdicts *verdicts) {
    struct arena arena = {0};
    for (const struct verdict *each = verdicts->items; each < verdicts->items + verdicts->count;
         each++) {
        say("%s", verdict_headline(each, &arena));
        for (size_t i = 0; i < each->part_count; i++)
            say("  %s", verdict_part_sentence(&each->parts[i], &arena));
        const char *prediction = verdict_prediction(each, &arena);
        if (prediction)
            say("  %s", prediction);
        putchar('\n');
    }
    arena_clear(&arena);
}

static bool has_files_for_vllm(const struct summary *summary) {
    return (kinds_of(summary).served || summary->plugin_site) && summary->changes.count;
}

void advice_print_places(const struct summary *summary, const struct options *options) {
    struct kinds kinds = kinds_of(summary);
    if (kinds.simulated)
        say("The simulated times say nothing about a real card, so their files never get a name "
            "that vLLM reads.");
    if (kinds.wna16)
        say("vLLM reads no config file for dense wNa16, so these results are for tunefleet's own "
            "kernel, under its own name.");
    if (kinds.foreign && !kinds.plugin)
        say("vLLM reads no config file for a kernel that is not its own, so those are named "
            "kernel=NAME,...");
    if (!has_files_for_vllm(summary))
        return;
    if (summary->installed || !options_given(options, "container"))
        print_places(summary);
    const char *const *aliases = card_aliases(summary->selection->release->heading.device_model);
    if (aliases && !options_given(options, "device-name"))
        say("Drivers call this card \"%s\" or \"%s\"; --device-name all writes both.", aliases[0],
            aliases[1]);
}

static bool all_keep_stock(const struct verdicts *verdicts) {
    for (size_t i = 0; i < verdicts->count; i++)
        if (verdicts->items[i].advice != ADVICE_KEEP_STOCK)
            return false;
    return verdicts->count;
}

static bool plugin_is_untried(const struct summary *summary, const struct options *options) {
    const struct selection *selection = summary->selection;
    if (!selection->targets || options_given(options, "plugin") || kinds_of(summary).plugin)
        return false;
    for (size_t i = 0; i < selection->shape_count; i++)
        for (const struct layout *const *layout = layouts; *layout; layout++)
            if ((*layout)->replaces == layout_find(selection->shapes[i]->file->layout))
                return true;
    return false;
}

static void say_report(const struct options *options) {
    struct text command = {0};
    say("To see the figures of each batch size:");
    suggest_command(&command, options, "report", true);
    say_command(&command);
}

static void say_plugin(const struct options *options) {
    struct text command = {0};
    say("The plugin chooses an implementation for each batch size, and may still gain. To try it:");
    suggest_command(&command, options, "tune", true);
    text_printf(&command, " --plugin");
    suggest_serve_flags(&command, options, " --");
    say_command(&command);
}

void advice_print_next(const struct summary *summary, const struct options *options) {
    if (!summary->selection->shape_count)
        return;
    bool container = options_given(options, "container");
    if (all_keep_stock(&summary->selection->verdicts) && !container) {
        if (plugin_is_untried(summary, options))
            say_plugin(options);
        else
            say_report(options);
    } else if (!options_given(options, "out") && !options_given(options, "install")) {
        say("The results are stored. To write the files:");
        say_export(summary, options, "--out DIR");
        print_serving(summary, options);
    } else if (has_files_for_vllm(summary)) {
        if (container) {
            print_container_use(summary->out);
        } else if (!summary->installed) {
            say("To install them (for an image, give --out DIR --container IMAGE instead):");
            say_export(summary, options, "--install");
        }
        print_serving(summary, options);
    } else if (summary->after_campaign) {
        say_report(options);
    }
}

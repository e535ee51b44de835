#include "cli/prove/stored.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/proof/proof.h"

static bool is_selected(const struct selection *selection, const json_t *document) {
    for (size_t i = 0; i < json_array_size(selection->models); i++) {
        const json_t *model = json_array_get(selection->models, i);
        if (text_equal(json_get_string(model, "name", ""),
                       json_get_string(document, "model", "")) &&
            json_agree(model, document, "tp"))
            return true;
    }
    return !selection->targets;
}

GPtrArray *proofs_fetch(struct session *session, const struct selection *selection,
                        struct error *error) {
    json_int_t release = selection->release->heading.release;
    json_t *documents =
        session_call(session, "proofs", json_pack("{sI}", "release", release), error);
    /* A coordinator of 0.1.0 refuses the operation, and has no proofs. */
    if (!documents && error->kind != ERROR_INPUT)
        return NULL;
    GPtrArray *proofs = g_ptr_array_new_with_free_func((GDestroyNotify)proof_free);
    for (size_t i = 0; proofs && i < json_array_size(documents); i++) {
        if (!is_selected(selection, json_array_get(documents, i)))
            continue;
        struct proof *proof = proof_from_json(json_array_get(documents, i), error);
        if (proof)
            g_ptr_array_add(proofs, proof);
        else
            g_clear_pointer(&proofs, g_ptr_array_unref);
    }
    json_decref(documents);
    return proofs;
}

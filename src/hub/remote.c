#include "hub/remote.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"

#include <limits.h>
#include <stdio.h>

#define RETRY_WITHIN (10 * SECOND) /* as the user sees no progress meanwhile */
#define MAX_PAGES 100

static status collect(transfer *t, str bytes, diag *d) {
    strbuf *body = t->context;
    strbuf_add(body, bytes);
    return body->failed ? fail_listing_memory(d) : OK;
}

static status not_a_hub(const hub_client *client, diag *d) {
    return fail(d, ERR_IO,
                "%s does not answer like a Hugging Face hub; check the network, MODEL_ENDPOINT and "
                "HF_ENDPOINT",
                client_endpoint(client));
}

static status get_json(hub_client *client, transfer *t, arena *memory, json_t **value, diag *d) {
    strbuf body;
    t->receive = collect;
    t->context = &body;
    status result = OK;
    uint64_t last_chance = t->in_a_hurry ? 0 : clock_now() + RETRY_WITHIN;
    for (unsigned tries = 1;; tries++) {
        body = (strbuf){.memory = memory};
        result = client_get(client, t, d);
        if (result == OK || clock_now() > last_chance || !client_await_retry(t, tries))
            break;
        log_debug("%s", d->text);
    }
    t->context = NULL;
    TRY(result);
    result = json_parse(strbuf_str(&body), "the list of files", value, d);
    return result == ERR_INPUT ? not_a_hub(client, d) : result;
}

/* A blob is named by its LFS hash if it has one, else by Git's. */
static status add_entry(hub_client *client, const json_t *entry, repo_listing *listing, diag *d) {
    if (!str_is(json_str(json_object_get(entry, "type")), "file"))
        return OK;
    const json_t *lfs = json_object_get(entry, "lfs");
    const json_t *content = json_is_object(lfs) ? lfs : entry;
    const json_t *size = json_object_get(content, "size");
    str hash = json_str(json_object_get(content, "oid"));
    /* The hub lists a gated repository to anyone, but puts stars in place of its hashes. */
    if (hash.length > 0 && hash.data[0] == '*') {
        client_explain_gated(client, d);
        return ERR_INPUT;
    }
    if (!repo_is_hash(hash) || !json_is_integer(size) || json_integer_value(size) < 0)
        return not_a_hub(client, d);
    str path = json_str(json_object_get(entry, "path"));
    return repo_add(listing, path, hash, (uint64_t)json_integer_value(size), d);
}

static status list_commit(hub_client *client, const repo_name *name, bool in_a_hurry,
                          repo_listing *listing, diag *d) {
    char route[PATH_MAX];
    transfer t = {.route = route, .in_a_hurry = in_a_hurry};
    json_t *answer = NULL;
    snprintf(route, sizeof route, "/api/models/%s/revision/main", name->id);
    TRY(get_json(client, &t, listing->memory, &answer, d));
    str commit = json_str(json_object_get(answer, "sha"));
    if (!repo_is_hash(commit))
        return not_a_hub(client, d);
    memcpy(listing->commit, commit.data, commit.length);

    snprintf(t.next_page, sizeof t.next_page, "recursive=true");
    for (unsigned page = 0; t.next_page[0]; page++) {
        if (page == MAX_PAGES)
            return fail_listing_memory(d);
        snprintf(route, sizeof route, "/api/models/%s/tree/%s?%s", name->id, listing->commit,
                 t.next_page);
        TRY(get_json(client, &t, listing->memory, &answer, d));
        if (!json_is_array(answer))
            return not_a_hub(client, d);
        for (size_t i = 0; i < json_array_size(answer); i++)
            TRY(add_entry(client, json_array_get(answer, i), listing, d));
    }
    repo_sort(listing);
    return OK;
}

status remote_list(hub_client *client, const repo_name *name, bool in_a_hurry,
                   repo_listing *listing, diag *d) {
    arena *outer = json_bind(listing->memory);
    status result = list_commit(client, name, in_a_hurry, listing, d);
    json_bind(outer);
    return result;
}

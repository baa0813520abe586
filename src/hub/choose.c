#include "hub/choose.h"

#include "convert/convert.h"
#include "format/shard_name.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

static const char *const float_types[] = {"F16", "BF16", "F32"};

static bool ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

static status want(model_choice *choice, const repo_file *file, diag *d) {
    return repo_add(&choice->wanted, str_from(file->path), str_from(file->hash), file->size, d);
}

static status want_all_shards(const repo_listing *listing, const repo_name *name,
                              const repo_file *file, model_choice *choice, diag *d) {
    shard_name shard = shard_name_parse(file->path);
    if (!shard.is_numbered)
        return want(choice, file, d);
    for (uint32_t number = 1; number <= shard.count; number++) {
        char path[REPO_MAX_PATH + 1];
        shard_name_sibling(&shard, number, path, sizeof path);
        const repo_file *part = repo_find(listing, path);
        if (!part)
            return fail(d, ERR_INPUT, "%s lacks the part %s; choose another quant or repository",
                        name->id, path);
        TRY(want(choice, part, d));
    }
    return OK;
}

bool choose_is_model(const char *path) {
    static const char *const others[] = {"mmproj",  "imatrix", "mtp-",
                                         "eagle3-", "dflash-", "dspark-"};
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; i < COUNT(others); i++) {
        if (strstr(slash ? slash + 1 : path, others[i]))
            return false;
    }
    return ends_with(path, ".gguf") && shard_name_parse(path).number == 1;
}

/* The tag must stand on its own, or F16 would find BF16. */
static bool has_tag(const char *path, const char *tag) {
    for (const char *at = strcasestr(path, tag); at; at = strcasestr(at + 1, tag)) {
        char next = at[strlen(tag)];
        if ((at == path || !isalnum((uint8_t)at[-1])) && (next == '.' || next == '-'))
            return true;
    }
    return false;
}

bool choose_ends_in_tag(const char *path, const char *tag) {
    str own = choose_tag_of(path);
    return own.length == strlen(tag) && strncasecmp(own.data, tag, own.length) == 0;
}

/* A NULL tag matches any model. The last word counts most: m-qat-Q4_0-BF16.gguf holds BF16. */
static const repo_file *find_model(const repo_listing *listing, const char *tag) {
    const repo_file *mention = NULL;
    for (size_t i = 0; i < listing->count; i++) {
        const repo_file *file = &listing->files[i];
        if (!choose_is_model(file->path))
            continue;
        if (!tag || choose_ends_in_tag(file->path, tag))
            return file;
        if (!mention && has_tag(file->path, tag))
            mention = file;
    }
    return mention;
}

static const repo_file *find_default(const repo_listing *listing) {
    const repo_file *file = find_model(listing, "Q4_K_M");
    if (!file)
        file = find_model(listing, "Q8_0");
    return file ? file : find_model(listing, NULL);
}

str choose_tag_of(const char *path) {
    size_t end = shard_name_parse(path).stem.length;
    size_t start = end;
    while (start > 0 && !strchr("-./", path[start - 1]))
        start--;
    return (str){path + start, end - start};
}

/* A list for an error message, cut where it would crowd out the rest. */
typedef struct {
    char text[320];
} word_list;

static void list_add(word_list *list, str word) {
    size_t used = strlen(list->text);
    size_t room = sizeof list->text - used;
    if (ends_with(list->text, "..."))
        return;
    if (word.length + 2 * sizeof ", ..." > room)
        word = str_from("...");
    snprintf(list->text + used, room, "%s%.*s", used ? ", " : "", STR_ARG(word));
}

static word_list list_models(const repo_listing *listing, bool by_tag) {
    word_list list = {""};
    for (size_t i = 0; i < listing->count; i++) {
        const char *path = listing->files[i].path;
        if (choose_is_model(path))
            list_add(&list, by_tag ? choose_tag_of(path) : str_from(path));
    }
    return list;
}

static status choose_exact(const repo_listing *listing, const repo_name *name, const char *path,
                           model_choice *choice, diag *d) {
    const repo_file *file = ends_with(path, ".gguf") ? repo_find(listing, path) : NULL;
    if (file)
        return want_all_shards(listing, name, file, choice, d);
    word_list list = list_models(listing, false);
    if (!list.text[0])
        return fail(d, ERR_INPUT, "%s has no GGUF file %.100s; leave out -hff", name->id, path);
    return fail(d, ERR_INPUT, "%s has no GGUF file %.100s; choose one of %s", name->id, path,
                list.text);
}

static status choose_gguf(const repo_listing *listing, const repo_name *name, model_choice *choice,
                          diag *d) {
    const repo_file *file = name->tag[0] ? find_model(listing, name->tag) : find_default(listing);
    if (file)
        return want_all_shards(listing, name, file, choice, d);
    word_list list = list_models(listing, true);
    return fail(d, ERR_INPUT, "%s has no quant %s; choose one of %s", name->id, name->tag,
                list.text);
}

static status choose_conversion_type(const repo_name *name, model_choice *choice, diag *d) {
    const char *tag = name->tag[0] ? name->tag : float_types[0];
    word_list list = {""};
    for (size_t i = 0;; i++) {
        choice->quantizes = i >= COUNT(float_types);
        choice->convert_to =
            choice->quantizes ? quantize_recipe_name(i - COUNT(float_types)) : float_types[i];
        if (!choice->convert_to)
            break;
        if (strcasecmp(tag, choice->convert_to) == 0)
            return OK;
        if (!strstr(list.text, choice->convert_to))
            list_add(&list, str_from(choice->convert_to));
    }
    return fail(d, ERR_INPUT, "%s has only safetensors, and keel cannot make %s; choose one of %s",
                name->id, tag, list.text);
}

/* Leaves aside adapters, and the second copy that some publishers keep in their own layout. */
static const repo_file *find_safetensors(const repo_listing *listing) {
    const repo_file *found = repo_find(listing, "model.safetensors");
    for (size_t i = 0; i < listing->count && !found; i++) {
        const char *path = listing->files[i].path;
        if (strncmp(path, "model", strlen("model")) == 0 && !strchr(path, '/') &&
            ends_with(path, ".safetensors") && shard_name_parse(path).is_numbered)
            found = &listing->files[i];
    }
    return found;
}

/* The config comes first. The weights come last, so a cache that has them has the rest as well. */
static status choose_safetensors(const repo_listing *listing, const repo_name *name,
                                 model_choice *choice, diag *d) {
    static const struct {
        const char *path;
        bool required;
    } companions[] = {
        {"config.json", true},
        {"tokenizer.json", true},
        {"tokenizer_config.json", false},
        {"special_tokens_map.json", false},
        {"generation_config.json", false},
        {"chat_template.jinja", false},
        {"additional_chat_templates/tool_use.jinja", false},
        {"model.safetensors.index.json", false},
    };
    const repo_file *weights = find_safetensors(listing);
    if (!weights)
        return fail(d, ERR_UNSUPPORTED,
                    "%s has no model in GGUF or safetensors; look for a GGUF copy of it", name->id);
    TRY(choose_conversion_type(name, choice, d));
    for (size_t i = 0; i < COUNT(companions); i++) {
        const repo_file *file = repo_find(listing, companions[i].path);
        if (file)
            TRY(want(choice, file, d));
        else if (companions[i].required)
            return fail(d, ERR_UNSUPPORTED,
                        "%s cannot be converted, as it has no %s; look for a GGUF copy of it",
                        name->id, companions[i].path);
    }
    return want_all_shards(listing, name, weights, choice, d);
}

status choose_model(const repo_listing *listing, const repo_name *name, const char *file,
                    model_choice *choice, diag *d) {
    *choice = (model_choice){.wanted = {.memory = listing->memory}};
    memcpy(choice->wanted.commit, listing->commit, sizeof listing->commit);
    if (file)
        return choose_exact(listing, name, file, choice, d);
    if (find_model(listing, NULL))
        return choose_gguf(listing, name, choice, d);
    return choose_safetensors(listing, name, choice, d);
}

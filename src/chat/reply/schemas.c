#include "chat/reply/schemas.h"

#define MAX_HOPS 16
#define MAX_VISITS 256 /* references can make a small schema branch without end */
#define MAX_STEPS 1000000

bool schema_reader_is_spent(const schema_reader *reader) {
    return reader->steps > MAX_STEPS;
}

static bool spend(schema_reader *reader, uint64_t steps) {
    reader->steps += steps;
    return !schema_reader_is_spent(reader);
}

str tool_name(const json_t *tool) {
    return json_str(json_object_get(json_object_get(tool, "function"), "name"));
}

const json_t *tool_parameters(const json_t *tool) {
    const json_t *parameters = json_object_get(json_object_get(tool, "function"), "parameters");
    return json_is_object(parameters) ? parameters : NULL;
}

static const json_t *follow(str pointer, const json_t *document) {
    if (!str_starts_with(pointer, "#"))
        return NULL;
    for (size_t at = 2; at < pointer.length;) {
        str rest = str_cut(pointer, at, pointer.length);
        size_t length = MIN(str_find(rest, str_from("/")), rest.length);
        document = json_object_getn(document, rest.data, length);
        at += length + 1;
    }
    return document;
}

const json_t *schema_resolve(schema_reader *reader, const json_t *schema) {
    for (int hop = 0; hop < MAX_HOPS; hop++) {
        const json_t *reference = json_object_get(schema, "$ref");
        const json_t *all = json_object_get(schema, "allOf");
        if (!spend(reader, 1 + json_str(reference).length / 16))
            break;
        if (reference)
            schema = follow(json_str(reference), reader->document);
        else if (json_array_size(all) == 1 && !json_object_get(schema, "type"))
            schema = json_array_get(all, 0);
        else
            return schema;
    }
    return NULL;
}

const json_t *schema_branches(const json_t *schema) {
    const json_t *any = json_object_get(schema, "anyOf");
    return any ? any : json_object_get(schema, "oneOf");
}

bool schema_requires(schema_reader *reader, const json_t *schema, str property) {
    const json_t *required = json_object_get(schema, "required");
    for (size_t i = 0; i < json_array_size(required) && spend(reader, 1); i++) {
        if (str_equal(json_str(json_array_get(required, i)), property))
            return true;
    }
    return false;
}

static uint32_t kind_named(const json_t *name) {
    static const struct {
        const char *name;
        uint32_t kind;
    } kinds[] = {{"string", KIND_STRING},   {"number", KIND_NUMBER}, {"integer", KIND_NUMBER},
                 {"boolean", KIND_BOOLEAN}, {"null", KIND_NULL},     {"array", KIND_ARRAY},
                 {"object", KIND_OBJECT}};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (str_is(json_str(name), kinds[i].name))
            return kinds[i].kind;
    }
    return 0;
}

static uint32_t kind_of(const json_t *value) {
    static const uint32_t kinds[] = {[JSON_OBJECT] = KIND_OBJECT, [JSON_ARRAY] = KIND_ARRAY,
                                     [JSON_STRING] = KIND_STRING, [JSON_INTEGER] = KIND_NUMBER,
                                     [JSON_REAL] = KIND_NUMBER,   [JSON_TRUE] = KIND_BOOLEAN,
                                     [JSON_FALSE] = KIND_BOOLEAN, [JSON_NULL] = KIND_NULL};
    return kinds[json_typeof(value)];
}

/* Of one item, or of each in a list. */
static uint32_t kinds_of(schema_reader *reader, const json_t *items,
                         uint32_t (*kind)(const json_t *)) {
    if (!spend(reader, json_array_size(items)))
        return KIND_ANY;
    uint32_t kinds = items && !json_is_array(items) ? kind(items) : 0;
    for (size_t i = 0; i < json_array_size(items); i++)
        kinds |= kind(json_array_get(items, i));
    return kinds;
}

static uint32_t visit(schema_reader *reader, const json_t *schema, uint32_t *visits) {
    if (++*visits > MAX_VISITS)
        return KIND_ANY;
    schema = schema_resolve(reader, schema);
    const json_t *only = json_object_get(schema, "const");
    uint32_t kinds =
        only ? kind_of(only) : kinds_of(reader, json_object_get(schema, "enum"), kind_of);
    if (!kinds)
        kinds = kinds_of(reader, json_object_get(schema, "type"), kind_named);
    const json_t *branches = kinds ? NULL : schema_branches(schema);
    for (size_t i = 0; i < json_array_size(branches) && kinds != KIND_ANY; i++)
        kinds |= visit(reader, json_array_get(branches, i), visits);
    return kinds ? kinds : KIND_ANY;
}

uint32_t schema_kinds(schema_reader *reader, const json_t *schema) {
    uint32_t visits = 0;
    return visit(reader, schema, &visits);
}

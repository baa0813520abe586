/* demands.c: gathers the schemas that hold for a value, and reads their keywords together. */
#include "text/schema/schema.h"

#include <math.h>
#include <stdio.h>

#define MAX_STEPS 1000000
#define MAX_STEPS_IN_ALL (3 * (uint64_t)MAX_STEPS) /* of the schemas of one grammar */
#define MAX_PATH_DEPTH 64

/* Refusals */

/* Appends the way from `from` down to `wanted`. */
static bool find_path(const json_t *from, const json_t *wanted, char *path, size_t room,
                      int depth) {
    if (from == wanted)
        return true;
    if (depth == MAX_PATH_DEPTH)
        return false;
    size_t length = strlen(path), index = 0;
    const char *key = NULL;
    const json_t *child = NULL;
    json_object_foreach((json_t *)from, key, child) {
        snprintf(path + length, room - length, ".%s", key);
        if (find_path(child, wanted, path, room, depth + 1))
            return true;
    }
    json_array_foreach(from, index, child) {
        snprintf(path + length, room - length, "[%zu]", index);
        if (find_path(child, wanted, path, room, depth + 1))
            return true;
    }
    path[length] = '\0';
    return false;
}

void schema_refuse(schema_compiler *s, const json_t *part, const char *keyword, const char *why) {
    if (s->lenient || s->status != OK)
        return;
    char path[200] = "";
    find_path(s->document, part, path, sizeof path, 0);
    s->status = fail(s->d, ERR_INPUT, "'%s%s%s%s' cannot be enforced: %s; change or remove it",
                     s->name, path, keyword ? "." : "", keyword ? keyword : "", why);
}

void schema_refuse_all(schema_compiler *s, const demands *all, const char *const *keywords) {
    for (; *keywords; keywords++) {
        const json_t *part = demands_find(all, *keywords);
        if (part)
            schema_refuse(s, part, *keywords, "a grammar cannot express this keyword");
    }
}

bool schema_step(schema_compiler *s) {
    s->steps++;
    bool is_spent = s->steps > MAX_STEPS || s->json.steps + s->steps > MAX_STEPS_IN_ALL;
    if (is_spent)
        schema_refuse(s, s->document, NULL, "it has too many parts, or combinations of them");
    return !is_spent && s->status == OK && !s->b->failed;
}

const json_t *schema_keyword(schema_compiler *s, const json_t *part, const char *keyword,
                             json_type type) {
    const json_t *value = json_object_get(part, keyword);
    if (!value || json_is_null(value))
        return NULL;
    if (json_typeof(value) == type || (type == JSON_REAL && json_is_number(value)))
        return value;
    schema_refuse(s, part, keyword,
                  type == JSON_OBJECT   ? "it must be an object"
                  : type == JSON_ARRAY  ? "it must be an array"
                  : type == JSON_STRING ? "it must be a string"
                                        : "it must be a number");
    return NULL;
}

/* References */

/* Takes one segment of a JSON Pointer in a URI's fragment, and undoes the escapes of both. */
static str take_segment(str *pointer, char *buffer, size_t room) {
    size_t length = 0;
    while (pointer->length && pointer->data[0] != '/' && length < room) {
        uint32_t byte = (uint8_t)pointer->data[0];
        *pointer = (str){pointer->data + 1, pointer->length - 1};
        if (byte == '~' && take_prefix(pointer, "1"))
            byte = '/';
        else if (byte == '~')
            take_prefix(pointer, "0");
        else if (byte == '%' && !take_hex(pointer, 2, &byte))
            byte = '%';
        buffer[length++] = (char)byte;
    }
    return (str){buffer, length};
}

static const json_t *resolve(const json_t *document, str reference) {
    const json_t *at = take_prefix(&reference, "#") ? document : NULL;
    while (at && take_prefix(&reference, "/")) {
        char buffer[512];
        str key = take_segment(&reference, buffer, sizeof buffer);
        uint32_t index = 0;
        if (json_is_array(at))
            at = take_count(&key, &index) && !key.length ? json_array_get(at, index) : NULL;
        else
            at = json_object_getn(at, key.data, key.length);
    }
    return reference.length ? NULL : at;
}

/* Gathering */

static unsigned type_named(str name) {
    static const char *const names[] = {"null", "boolean", "string", "array", "object", "integer"};
    for (unsigned i = 0; i < COUNT(names); i++) {
        if (str_is(name, names[i]))
            return 1u << i;
    }
    return str_is(name, "number") ? TYPE_NUMBER : 0;
}

static unsigned types_of(schema_compiler *s, const json_t *part) {
    const json_t *given = json_object_get(part, "type");
    unsigned types = given ? 0 : ANY_TYPE;
    size_t count = json_is_array(given) ? json_array_size(given) : given != NULL;
    for (size_t i = 0; i < count && schema_step(s); i++) {
        unsigned one =
            type_named(json_str(json_is_array(given) ? json_array_get(given, i) : given));
        if (!one)
            schema_refuse(s, part, "type", "JSON Schema has no such type");
        types |= one ? one : ANY_TYPE;
    }
    return types;
}

static void add_part(schema_compiler *s, demands *to, const json_t *part) {
    if (json_is_false(part))
        to->types = 0;
    if (!part || json_is_boolean(part) || !schema_step(s))
        return;
    for (uint32_t i = 0; i < to->n_parts; i++) {
        if (to->parts[i] == part)
            return;
    }
    if (!json_is_object(part)) {
        schema_refuse(s, part, NULL, "a schema must be an object, true or false");
    } else if (to->n_parts == MAX_PARTS) {
        schema_refuse(s, part, NULL, "too many schemas hold for one value");
    } else {
        to->parts[to->n_parts++] = part;
        to->types &= types_of(s, part);
    }
}

void demands_add(schema_compiler *s, demands *to, const json_t *schema) {
    uint32_t next = to->n_parts;
    for (add_part(s, to, schema); next < to->n_parts; next++) {
        const json_t *part = to->parts[next];
        const json_t *reference = schema_keyword(s, part, "$ref", JSON_STRING);
        const json_t *target = reference ? resolve(s->document, json_str(reference)) : NULL;
        if (reference && !target)
            schema_refuse(s, part, "$ref", "it must point into this schema, as #/$defs/name does");
        add_part(s, to, target);
        const json_t *others = schema_keyword(s, part, "allOf", JSON_ARRAY);
        for (size_t i = 0; i < json_array_size(others) && schema_step(s); i++)
            add_part(s, to, json_array_get(others, i));
    }
}

demands demands_of(schema_compiler *s, const json_t *schema) {
    demands all = NO_DEMANDS;
    demands_add(s, &all, schema);
    return all;
}

/* With a NULL name: on any property that no part declares. */
demands demands_on_property(schema_compiler *s, const demands *object, const char *name) {
    demands all = NO_DEMANDS;
    for (uint32_t i = 0; i < object->n_parts; i++) {
        const json_t *part = object->parts[i];
        const json_t *declared = json_object_get(json_object_get(part, "properties"), name);
        if (declared || !json_object_size(json_object_get(part, "patternProperties")))
            demands_add(s, &all,
                        declared ? declared : json_object_get(part, "additionalProperties"));
    }
    return all;
}

/* Before "prefixItems", a tuple was an array in "items". */
static const json_t *tuple_of(const json_t *part) {
    const json_t *items = json_object_get(part, "items");
    return json_is_array(items) ? items : json_object_get(part, "prefixItems");
}

demands demands_on_item(schema_compiler *s, const demands *array, size_t index) {
    demands all = NO_DEMANDS;
    for (uint32_t i = 0; i < array->n_parts; i++) {
        const json_t *part = array->parts[i], *rest = json_object_get(part, "items");
        if (json_is_array(rest))
            rest = json_object_get(part, "additionalItems");
        const json_t *own = json_array_get(tuple_of(part), index);
        demands_add(s, &all, own ? own : rest);
    }
    return all;
}

/* Keywords */

size_t demands_tuple_length(const demands *array) {
    size_t length = 0;
    for (uint32_t i = 0; i < array->n_parts; i++)
        length = MAX(length, json_array_size(tuple_of(array->parts[i])));
    return length;
}

const json_t *demands_find(const demands *all, const char *keyword) {
    for (uint32_t i = 0; i < all->n_parts; i++) {
        if (json_object_get(all->parts[i], keyword))
            return all->parts[i];
    }
    return NULL;
}

bool demands_chose(const demands *all, const json_t *branches) {
    for (uint32_t i = 0; i < all->n_choices; i++) {
        if (all->choices[i].branches == branches)
            return true;
    }
    return false;
}

bool demands_declare(const demands *object, const char *name) {
    for (uint32_t i = 0; i < object->n_parts; i++) {
        if (json_object_get(json_object_get(object->parts[i], "properties"), name))
            return true;
    }
    return false;
}

bool demands_require(schema_compiler *s, const demands *object, const char *name) {
    for (uint32_t i = 0; i < object->n_parts; i++) {
        const json_t *names = json_object_get(object->parts[i], "required");
        for (size_t k = 0; k < json_array_size(names) && schema_step(s); k++) {
            if (str_is(json_str(json_array_get(names, k)), name))
                return true;
        }
    }
    return false;
}

static uint32_t read_count(schema_compiler *s, const json_t *part, const char *keyword,
                           uint32_t unset) {
    const json_t *given = schema_keyword(s, part, keyword, JSON_REAL);
    double count = json_number_value(given);
    if (count < 0 || count != floor(count)) {
        schema_refuse(s, part, keyword, "it must be a whole number, and not negative");
        return unset;
    }
    return given ? (uint32_t)fmin(count, UNBOUNDED - 1) : unset;
}

count_range demands_count(schema_compiler *s, const demands *all, const char *min,
                          const char *max) {
    count_range count = ANY_COUNT;
    for (uint32_t i = 0; i < all->n_parts; i++) {
        uint32_t least = read_count(s, all->parts[i], min, 0);
        uint32_t most = read_count(s, all->parts[i], max, UNBOUNDED);
        count = (count_range){MAX(count.min, least), MIN(count.max, most)};
    }
    return count;
}

static void tighten(long double *bound, bool *is_excluded, const json_t *given, bool excluded,
                    int sign) {
    long double value =
        json_is_integer(given) ? (long double)json_integer_value(given) : json_number_value(given);
    if (given && (value * sign > *bound * sign || (value == *bound && excluded))) {
        *bound = value;
        *is_excluded = excluded;
    }
}

number_range demands_bounds(schema_compiler *s, const demands *all) {
    static const char *const keywords[2][2] = {{"minimum", "exclusiveMinimum"},
                                               {"maximum", "exclusiveMaximum"}};
    number_range r = {.min = -INFINITY, .max = INFINITY, .places = MAX_PLACES, .modulus = 1};
    for (uint32_t i = 0; i < all->n_parts; i++) {
        for (int end = 0; end < 2; end++) {
            const json_t *part = all->parts[i], *flag = json_object_get(part, keywords[end][1]);
            long double *bound = end ? &r.max : &r.min;
            bool *excluded = end ? &r.max_excluded : &r.min_excluded;
            const json_t *plain = schema_keyword(s, part, keywords[end][0], JSON_REAL);
            tighten(bound, excluded, plain, json_is_true(flag), 1 - 2 * end);
            if (!json_is_boolean(flag)) /* which it was up to draft 4 */
                tighten(bound, excluded, schema_keyword(s, part, keywords[end][1], JSON_REAL), true,
                        1 - 2 * end);
        }
    }
    return r;
}

bool demands_concern(const demands *all, unsigned types) {
    static const struct {
        unsigned types;
        const char *keywords[12];
    } table[] = {
        {TYPE_STRING, {"minLength", "maxLength", "pattern"}},
        {TYPE_NUMBER, {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}},
        {TYPE_ARRAY,
         {"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains",
          "unevaluatedItems"}},
        {TYPE_OBJECT,
         {"properties", "required", "additionalProperties", "patternProperties", "propertyNames",
          "minProperties", "maxProperties", "dependencies", "dependentRequired", "dependentSchemas",
          "unevaluatedProperties"}},
    };
    for (size_t i = 0; i < COUNT(table); i++) {
        for (const char *const *keyword = table[i].keywords; *keyword; keyword++) {
            if (table[i].types & types && demands_find(all, *keyword))
                return true;
        }
    }
    return false;
}

const json_t *demands_listed(schema_compiler *s, const demands *all) {
    const json_t *part = demands_find(all, "const");
    if (!part)
        return schema_keyword(s, demands_find(all, "enum"), "enum", JSON_ARRAY);
    json_t *one = json_array();
    s->b->failed |= json_array_append(one, json_object_get(part, "const")) != 0;
    return one;
}

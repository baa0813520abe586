#include "text/unicode.h"

#include "base/encoding.h"

#include <assert.h>
#include <utf8proc.h>

/* ASCII never grows, and the worst case elsewhere is U+1D160: four bytes become twelve. */
size_t nfc_max_bytes(str text) {
    size_t bytes = text.length;
    for (size_t i = 0; i < text.length; i++)
        bytes += (uint8_t)text.data[i] >= 0x80 ? 2 : 0;
    return bytes;
}

/* Text below U+0300, where the combining marks begin, is always in NFC. */
static bool may_change(str text) {
    for (size_t i = 0; i < text.length; i++) {
        if ((uint8_t)text.data[i] >= 0xcc)
            return true;
    }
    return false;
}

static size_t decompose(str text, int32_t *codes, size_t capacity) {
    size_t count = 0;
    for (size_t at = 0; at < text.length;) {
        int32_t code = 0;
        at += utf8_read(text, at, &code);
        utf8proc_ssize_t room = (utf8proc_ssize_t)(capacity - count);
        utf8proc_ssize_t added =
            utf8proc_decompose_char(code, codes + count, room, UTF8PROC_DECOMPOSE, NULL);
        assert(added > 0 && added <= room);
        count += (size_t)added;
    }
    return count;
}

static uint8_t combining_class(int32_t code) {
    return (uint8_t)utf8proc_get_property(code)->combining_class;
}

/* A stable counting sort. utf8proc's own sort is quadratic, and a request chooses the marks. */
static void sort_marks(int32_t *marks, size_t count, int32_t *spare) {
    size_t starts[257] = {0};
    for (size_t i = 0; i < count; i++)
        starts[combining_class(marks[i]) + 1]++;
    for (size_t i = 1; i < COUNT(starts); i++)
        starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++)
        spare[starts[combining_class(marks[i])]++] = marks[i];
    memcpy(marks, spare, count * sizeof *marks);
}

static void order_marks(int32_t *codes, size_t count, int32_t *spare) {
    size_t run = 0;
    for (size_t i = 0; i <= count; i++) {
        if (i < count && combining_class(codes[i]) != 0)
            continue;
        if (i - run > 1)
            sort_marks(codes + run, i - run, spare);
        run = i + 1;
    }
}

/* Composes `codes` and writes them as UTF-8. */
static size_t compose(int32_t *codes, size_t count, char *out) {
    size_t length = 0;
    for (size_t start = 0, end = 0; start < count; start = end) {
        /* Some releases of utf8proc swallow U+11A7 after a Hangul syllable. It composes with
         * nothing, so the text can be cut before it. */
        for (end = start + 1; end < count && codes[end] != 0x11a7;)
            end++;
        utf8proc_ssize_t composed = utf8proc_normalize_utf32(
            codes + start, (utf8proc_ssize_t)(end - start), UTF8PROC_COMPOSE | UTF8PROC_STABLE);
        for (utf8proc_ssize_t i = 0; i < composed; i++)
            length += (size_t)utf8proc_encode_char(codes[start + i], (uint8_t *)out + length);
    }
    return length;
}

bool nfc_normalize(str *text, arena *memory) {
    if (!may_change(*text))
        return true;
    char *normal = arena_alloc(memory, nfc_max_bytes(*text));
    size_t mark = memory->used;
    size_t capacity = text->length + text->length / 2; /* U+0390: three codes from two bytes */
    int32_t *codes = arena_array(memory, 2 * capacity, sizeof *codes);
    if (!normal || !codes)
        return false;
    size_t count = decompose(*text, codes, capacity);
    order_marks(codes, count, codes + capacity);
    *text = (str){normal, compose(codes, count, normal)};
    arena_rewind(memory, mark);
    return true;
}

#include "text/split.h"

#include <assert.h>
#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

struct splitter {
    pcre2_code *passes[SPLIT_MAX_PASSES];
    size_t n_passes;
    pcre2_match_context *limits;
};

static bool compile(splitter *s, const pre_tokenizer *pre) {
    s->limits = pcre2_match_context_create(NULL);
    if (!s->limits)
        return false;
    /* The patterns take linear time, but a long run of spaces would pass the default limit. */
    pcre2_set_match_limit(s->limits, UINT32_MAX);
    for (size_t i = 0; i < SPLIT_MAX_PASSES && pre->patterns[i]; i++) {
        int error = 0;
        PCRE2_SIZE offset = 0;
        pcre2_code *code = pcre2_compile((PCRE2_SPTR)pre->patterns[i], PCRE2_ZERO_TERMINATED,
                                         PCRE2_UTF | PCRE2_UCP, &error, &offset, NULL);
        if (!code)
            return false;
        /* Where the system forbids generated code, PCRE2 interprets the pattern instead. */
        (void)pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
        s->passes[s->n_passes++] = code;
    }
    return true;
}

status splitter_create(const pre_tokenizer *pre, splitter **s, diag *d) {
    splitter *made = calloc(1, sizeof *made);
    if (!made || !compile(made, pre)) {
        splitter_free(made);
        return fail(d, ERR_MEMORY,
                    "cannot compile the pre-tokenizer '%s'; free some memory, and check that "
                    "PCRE2 was built with Unicode",
                    pre->names[0]);
    }
    *s = made;
    return OK;
}

void splitter_free(splitter *s) {
    if (!s)
        return;
    for (size_t i = 0; i < s->n_passes; i++)
        pcre2_code_free(s->passes[i]);
    pcre2_match_context_free(s->limits);
    free(s);
}

uint64_t splitter_host_bytes(const splitter *s) {
    uint64_t bytes = sizeof *s;
    for (size_t i = 0; i < s->n_passes; i++) {
        size_t pattern = 0;
        size_t machine_code = 0;
        pcre2_pattern_info(s->passes[i], PCRE2_INFO_SIZE, &pattern);
        pcre2_pattern_info(s->passes[i], PCRE2_INFO_JITSIZE, &machine_code);
        bytes += pattern + machine_code;
    }
    return bytes;
}

static void *take_from_arena(PCRE2_SIZE bytes, void *memory) {
    return arena_alloc(memory, bytes);
}

static void leave_in_arena(void *block, void *memory) {
    (void)block;
    (void)memory;
}

/* Where one pass stands in the piece that it is cutting. */
typedef struct {
    str text;
    size_t at;
    size_t match_end; /* of a match that waits behind the gap before it, if past `at` */
} cursor;

/* Takes the next match or gap. False if memory ran out. */
static bool next_piece(const splitter *s, size_t pass, pcre2_match_data *match, cursor *c,
                       str *piece) {
    size_t end = c->match_end;
    if (end <= c->at) {
        int found = pcre2_match(s->passes[pass], (PCRE2_SPTR)c->text.data, c->text.length, c->at,
                                PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match, s->limits);
        if (found == PCRE2_ERROR_NOMATCH) {
            end = c->text.length;
        } else if (found < 0) {
            return false;
        } else {
            const PCRE2_SIZE *span = pcre2_get_ovector_pointer(match);
            c->match_end = span[1];
            end = span[0] > c->at ? span[0] : span[1];
        }
    }
    *piece = (str){c->text.data + c->at, end - c->at};
    c->at = end;
    return true;
}

bool split_text(const splitter *s, str text, arena *scratch, word_visitor *visit, void *context) {
    size_t mark = scratch->used;
    pcre2_general_context *heap =
        pcre2_general_context_create(take_from_arena, leave_in_arena, scratch);
    pcre2_match_data *match = heap ? pcre2_match_data_create(1, heap) : NULL;
    if (!match)
        return false;

    const size_t n_passes = s->n_passes;
    assert(n_passes <= SPLIT_MAX_PASSES);
    cursor open[SPLIT_MAX_PASSES] = {{.text = text}};
    for (size_t depth = 1; depth > 0;) {
        cursor *c = &open[depth - 1];
        str piece;
        if (c->at == c->text.length) {
            depth--;
            continue;
        }
        if (!next_piece(s, depth - 1, match, c, &piece))
            return false;
        if (depth < n_passes)
            open[depth++] = (cursor){.text = piece};
        else if (!visit(context, piece))
            return false;
    }
    arena_rewind(scratch, mark);
    return true;
}

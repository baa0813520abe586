/* tiny_model.h: a random model that the scalar reference runs in microseconds, and ways to break
 * its file. Any failure fails the test. */
#ifndef KEEL_TESTS_SUPPORT_TINY_MODEL_H
#define KEEL_TESTS_SUPPORT_TINY_MODEL_H

#include "support/gguf_sample.h"

enum {
    TINY_LAYERS = 2,
    TINY_WIDTH = 32,
    TINY_HEAD = 32, /* of two query heads and one KV head */
    TINY_HIDDEN = 48,
    TINY_CONTEXT = 1024,
    TINY_WINDOW = 20,
    TINY_LETTERS = 94, /* the first tokens are the characters from '!' to '~' */
    TINY_EOS = 95,
    TINY_TOKENS = 96,
    TINY_VOCAB = 100, /* the embedding has rows that no token uses */
};

/* Any field may be left out. */
typedef struct {
    const char *architecture; /* "llama"; "step35" has a window, "qwen35" a recurrent layer */
    bool no_attention;        /* in "qwen35" */
    bool tied;
    bool mtp;           /* an MTP block follows the layers */
    const char *omit;   /* a key, without its prefix, or a tensor */
    const char *widen;  /* a tensor that gets rows twice as long */
    const char *retype; /* a tensor that gets `type`: F16, or zeros of any other */
    dtype type;
    const char *extra; /* one more vector, of `extra_width` values */
    uint32_t extra_width;
    void (*keys)(gguf_writer *w); /* adds keys */
} tiny_spec;

/* One model for each kind of memory, and a cmocka test that gets one of them as its state. */
extern tiny_spec tiny_dense, tiny_windowed, tiny_hybrid, tiny_recurrent;
#define TINY_TEST(test, set_up, spec) {#test " (" #spec ")", test, set_up, NULL, &(spec)}
#define TINY_TEST_EACH(test, set_up)                                                               \
    TINY_TEST(test, set_up, tiny_dense), TINY_TEST(test, set_up, tiny_windowed),                   \
        TINY_TEST(test, set_up, tiny_hybrid), TINY_TEST(test, set_up, tiny_recurrent)

/* The path is valid until the next sample file is begun. */
const char *tiny_model_write(const tiny_spec *spec);

#endif

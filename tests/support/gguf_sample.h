/* gguf_sample.h: small GGUF files for unit tests. Any failure fails the test.
 *
 *     gguf_writer *w = gguf_sample_begin();
 *     gguf_put_u32(w, "llama.block_count", 1);
 *     gguf_sample_tensor(w, "output_norm.weight", DTYPE_F32, 64, 0);
 *     gguf_sample_data(w, norm, sizeof norm);
 *     gguf *file = gguf_sample_open(w);
 */
#ifndef KEEL_TESTS_SUPPORT_GGUF_SAMPLE_H
#define KEEL_TESTS_SUPPORT_GGUF_SAMPLE_H

#include "format/gguf_write.h"
#include "text/tokenizer.h"

/* A folder of this process's own, which is emptied and removed at exit. */
const char *gguf_sample_folder(void);

/* Starts a new file there. One is written at a time. */
gguf_writer *gguf_sample_begin(void);

/* Declares a matrix, or a vector if `rows` is 0. */
void gguf_sample_tensor(gguf_writer *w, const char *name, dtype type, uint64_t columns,
                        uint64_t rows);

void gguf_sample_data(gguf_writer *w, const void *data, size_t bytes);

/* Finishes the file and closes `w`. The path is valid until the next gguf_sample_begin. */
const char *gguf_sample_finish(gguf_writer *w);

/* The same, and opens the file. The caller closes it. */
gguf *gguf_sample_open(gguf_writer *w);

/* A vocabulary whose tokens are "0", "1" and so on. The caller frees it. */
tokenizer *gguf_sample_vocabulary(uint32_t n_tokens, token_id ending);

#endif

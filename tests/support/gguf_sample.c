#include "support/test.h"

#include "support/gguf_sample.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char folder[PATH_MAX];
static char path[PATH_MAX + 32];
static pid_t owner;

static void remove_folder(void) {
    DIR *listing = getpid() == owner ? opendir(folder) : NULL;
    if (!listing)
        return;
    int fd = dirfd(listing);
    for (struct dirent *entry = readdir(listing); entry && fd >= 0; entry = readdir(listing))
        unlinkat(fd, entry->d_name, 0);
    closedir(listing);
    rmdir(folder);
}

const char *gguf_sample_folder(void) {
    if (!owner) {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/keel-test-XXXXXX", parent ? parent : "/tmp");
        assert_non_null(mkdtemp(folder));
        owner = getpid();
        atexit(remove_folder);
    }
    return folder;
}

gguf_writer *gguf_sample_begin(void) {
    static unsigned count;
    snprintf(path, sizeof path, "%s/sample-%u.gguf", gguf_sample_folder(), count++);
    diag d;
    gguf_writer *w;
    assert_ok(gguf_writer_open(path, &w, &d));
    return w;
}

void gguf_sample_tensor(gguf_writer *w, const char *name, dtype type, uint64_t columns,
                        uint64_t rows) {
    gguf_add_tensor(w, str_from(name), type, rows ? 2 : 1, (uint64_t[]){columns, rows});
}

void gguf_sample_data(gguf_writer *w, const void *data, size_t bytes) {
    diag d;
    assert_ok(gguf_write_data(w, data, bytes, &d));
}

const char *gguf_sample_finish(gguf_writer *w) {
    diag d;
    assert_ok(gguf_writer_finish(w, &d));
    gguf_writer_close(w);
    return path;
}

gguf *gguf_sample_open(gguf_writer *w) {
    diag d;
    gguf *file;
    assert_ok(gguf_open(gguf_sample_finish(w), &file, &d));
    return file;
}

tokenizer *gguf_sample_vocabulary(uint32_t n_tokens, token_id ending) {
    char (*names)[12] = test_calloc(n_tokens, sizeof *names);
    str *tokens = test_calloc(n_tokens, sizeof *tokens), merge = str_from("1 0");
    for (uint32_t i = 0; i < n_tokens; i++)
        tokens[i] = (str){names[i], (size_t)snprintf(names[i], sizeof names[i], "%u", i)};
    gguf_writer *w = gguf_sample_begin();
    gguf_put_string(w, "tokenizer.ggml.model", str_from("gpt2"));
    gguf_put_string(w, "tokenizer.ggml.pre", str_from("gpt-2"));
    gguf_put_strings(w, "tokenizer.ggml.tokens", tokens, n_tokens);
    gguf_put_strings(w, "tokenizer.ggml.merges", &merge, 1);
    gguf_put_u32(w, "tokenizer.ggml.eos_token_id", (uint32_t)ending);
    gguf *file = gguf_sample_open(w);
    test_free(tokens);
    test_free(names);

    tokenizer *vocabulary = NULL;
    diag d;
    assert_ok(tokenizer_load(file, &vocabulary, &d));
    gguf_close(file);
    return vocabulary;
}

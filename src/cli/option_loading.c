/* llama.cpp's flags for how weights are read, in keel's terms. keel never maps a file: what users
 * get from a mapping, a quick second start, comes from leaving the file in the page cache. */
#include "cli/option.h"

static status set_mmap(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    return option_read_on(text, &s->keep_cached, d);
}

static status set_direct_io(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    bool on = false;
    TRY(option_read_on(text, &on, d));
    s->direct_io = on;
    return OK;
}

#define LOAD_MODES "auto|none|mmap|mlock|mmap+mlock|dio"
enum { MODE_AUTO, MODE_NONE, MODE_MMAP, MODE_MLOCK, MODE_MMAP_MLOCK, MODE_DIO };

static status set_load_mode(const option *o, const char *text, settings *s, diag *d) {
    TRY(set_choice(o, text, s, d));
    s->keep_cached = s->load_mode == MODE_MMAP || s->load_mode == MODE_MMAP_MLOCK;
    s->lock_memory = s->load_mode == MODE_MLOCK || s->load_mode == MODE_MMAP_MLOCK;
    s->direct_io = s->load_mode == MODE_DIO ? 1 : AUTO;
    return OK;
}

static const option rows[] = {
    {"-lm --load-mode", "MODE", "LLAMA_ARG_LOAD_MODE", LOADERS,
     "auto, none, mmap, mlock, mmap+mlock or dio: sets the next three at once (default: auto)",
     FIELD(set_load_mode, load_mode), .choices = LOAD_MODES, .axis = "load_mode"},
    {"--mmap | --no-mmap", NULL, "LLAMA_ARG_MMAP", USERS,
     "leave the file in the page cache, for a faster next start (default: off)", .set = set_mmap},
    {"-mmp --mmap", "0|1", NULL, BENCH, "leave the file in the page cache", .set = set_mmap,
     .axis = "use_mmap"},
    {"-dio --direct-io | -ndio --no-direct-io", NULL, "LLAMA_ARG_DIO", USERS,
     "read past the page cache always, or never (default: for what is not cached already)",
     .set = set_direct_io},
    {"-dio --direct-io", "0|1", NULL, BENCH, "read past the page cache always, or never",
     .set = set_direct_io, .axis = "use_direct_io"},
    {"--mlock", NULL, "LLAMA_ARG_MLOCK", USERS, "keep host memory out of swap",
     SWITCH(lock_memory)},
    {"--override-kv", "KEY=TYPE:VALUE,...", NULL, USERS,
     "replace values of the file's metadata; a type is int, float, bool or str",
     .set = add_overrides},
    {"--stall-timeout", "SECONDS", "LLAMA_ARG_STALL_TIMEOUT", EVERY_COMMAND,
     "exit if a read or a GPU gives no answer for this long; 0 waits for ever (default: 60)",
     INTEGER(stall_seconds, 0, 86400)},
};

const option_group options_for_loading = {"Loading", ACTS, rows, COUNT(rows)};

loading_options settings_loading(const settings *s) {
    loading_options loading = {.reads = READ_AUTO, .lock = s->lock_memory};
    if (s->direct_io == 1)
        loading.reads = READ_DIRECT;
    else if (s->keep_cached)
        loading.reads = READ_CACHING;
    else if (s->direct_io == 0)
        loading.reads = READ_DROPPING;
    return loading;
}

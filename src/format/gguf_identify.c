/* Tells a GGUF file from the other things that people pass as one. */
#include "format/gguf_header.h"

#include "format/mishap.h"

static status check_version(const input_file *f, uint32_t version, diag *d) {
    if (version == 2 || version == 3)
        return OK;
    if (version == 1)
        return fail(d, ERR_UNSUPPORTED,
                    "%s is GGUF version 1, which is obsolete; get a current copy of the model",
                    f->path);
    uint32_t swapped = __builtin_bswap32(version);
    if (swapped >= 1 && swapped <= 3)
        return fail(d, ERR_UNSUPPORTED,
                    "%s is a big-endian GGUF file; get the usual little-endian one", f->path);
    if (version == 0 || version > 255)
        return gguf_damaged(f, d, "its version number is %u", version);
    return fail(d, ERR_UNSUPPORTED,
                "%s is GGUF version %u, and keel reads versions 2 and 3; update keel", f->path,
                version);
}

static bool is_old_ggml(const char *start) {
    static const char *const magics[] = {"lmgg", "fmgg", "tjgg", "algg"};
    for (size_t i = 0; i < COUNT(magics); i++) {
        if (memcmp(start, magics[i], 4) == 0)
            return true;
    }
    return false;
}

/* It has no magic: a 64-bit length that is not huge, then a JSON object. */
static bool is_safetensors(const char *start) {
    return memcmp(start + 4, "\0\0\0\0{", 5) == 0;
}

status gguf_identify(const input_file *f, diag *d) {
    char start[MISHAP_START_BYTES] = {0};
    size_t bytes = MIN(f->size, sizeof start);
    TRY(input_read(f, 0, start, bytes, d));
    if (memcmp(start, "GGUF", MIN(bytes, 4)) == 0) {
        uint32_t version;
        memcpy(&version, start + 4, sizeof version);
        /* The parser reports a file that is too short to have a version. */
        return bytes < 8 ? OK : check_version(f, version, d);
    }
    TRY(mishap_by_name(f->path, d));
    TRY(mishap_by_contents(f->path, (str){start, bytes}, d));
    if (is_old_ggml(start))
        return fail(d, ERR_FORMAT, "%s is in the old GGML format; get a GGUF file of the model",
                    f->path);
    if (is_safetensors(start))
        return fail(d, ERR_FORMAT,
                    "%s is a safetensors file, not GGUF; run `keel convert` on its folder",
                    f->path);
    if (memcmp(start, "PK\3\4", 4) == 0)
        return fail(d, ERR_FORMAT,
                    "%s is a zip archive or a PyTorch checkpoint, not GGUF; get a GGUF file of "
                    "the model",
                    f->path);
    return fail(d, ERR_FORMAT, "%s is not a GGUF file; check the path, or download it again",
                f->path);
}

/* llama.cpp's options that keel does not act on. One that cannot change an answer is accepted, so
 * that launchers and saved command lines keep working. Any other is refused. */
#include "cli/option.h"

#define ANYTHING .set = set_anything
#define ON_OR_OFF TRISTATE(discarded)
#define NUMBER INTEGER(discarded, -1, INT32_MAX)
#define ONE_OF(words) CHOICE(discarded, words)

/* Launchers pass some flags only if the help gives them a line, so those rows have a text. */
static const option without_effect[] = {
    /* Loading */
    {"--warmup | --no-warmup", NULL, NULL, USERS, NULL, ANYTHING},
    {"--repack | -nr --no-repack", NULL, "LLAMA_ARG_REPACK", USERS, NULL, ANYTHING},
    {"--no-host --check-tensors", NULL, NULL, USERS, NULL, ANYTHING},
    {"-lzm --lazy-mode --tensor-read-lazy", "MODE", NULL, LOADERS, NULL, ANYTHING,
     .axis = "lazy_mode"},
    {"--numa", "MODE", NULL, LOADERS, NULL, ANYTHING},
    {"--moe-cache-mib --moe-cache-cpu-share -ncffn --n-cpu-ffn", "N", NULL, USERS, NULL, ANYTHING},

    /* Placement */
    {"-fa --flash-attn", "[on|off|auto]", "LLAMA_ARG_FLASH_ATTN", LOADERS,
     "attention is always fused, and reads the cache in place", ON_OR_OFF, .axis = "flash_attn"},

    /* Threads */
    {"-C --cpu-mask", "MASK", NULL, LOADERS, NULL, ANYTHING, .axis = "cpu_mask"},
    {"--cpu-strict", "0|1", NULL, LOADERS, NULL, ON_OR_OFF, .axis = "cpu_strict"},
    {"--poll", "N", NULL, LOADERS, NULL, NUMBER, .axis = "poll"},
    {"--prio", "N", NULL, LOADERS, NULL, NUMBER},
    {"-Cr --cpu-range -Cb --cpu-mask-batch -Crb --cpu-range-batch", "CPUS", NULL, USERS, NULL,
     ANYTHING},
    {"-tb --threads-batch --cpu-strict-batch --prio-batch --poll-batch --threads-http", "N", NULL,
     USERS, NULL, NUMBER},

    /* Scheduling and caches */
    {"-cb --cont-batching | -nocb --no-cont-batching", NULL, NULL, SERVERS, NULL, ANYTHING},
    {"--swa-full --cache-idle-slots --no-cache-idle-slots -bs --backend-sampling", NULL, NULL,
     USERS, NULL, ANYTHING},
    {"--cache-reuse", "N", NULL, CHATS, NULL, NUMBER},
    {"-dt --defrag-thold -sps --slot-prompt-similarity", "N", NULL, CHATS, NULL, ANYTHING},

    /* Chat and HTTP */
    {"--jinja", NULL, NULL, CHATS, "chat templates are always Jinja", ANYTHING},
    {"--reasoning-format --reasoning-budget-message", "TEXT", NULL, RUN, NULL, ANYTHING},
    {"--skip-chat-parsing --no-skip-chat-parsing", NULL, NULL, RUN, NULL, ANYTHING},
    {"--props --no-ui-mcp-proxy "
     "--no-webui-mcp-proxy --reuse-port",
     NULL, NULL, SERVERS, NULL, ANYTHING},
    {"--media-path --ui-config --ui-config-file --webui-config "
     "--webui-config-file",
     "TEXT", NULL, SERVERS, NULL, ANYTHING},
    {"--cors-methods --cors-headers --models-memory-margin --embd-normalize", "VALUE", NULL,
     SERVERS, NULL, ANYTHING},
    {"--cors-credentials --no-cors-credentials -no-ag --no-agent --lora-init-without-apply "
     "--ui-mcp-proxy-allow-private-urls --media-allow-private-urls --allow-unauthenticated-tools",
     NULL, NULL, SERVERS, NULL, ANYTHING},
    {"-cnv --conversation -i --interactive -st --single-turn --no-display-prompt --simple-io", NULL,
     NULL, RUN, NULL, ANYTHING},

    /* Speculation */
    {"--spec-draft-backend-sampling --no-spec-draft-backend-sampling", NULL, NULL, CHATS, NULL,
     ANYTHING},
    {"-cd --ctx-size-draft -td --threads-draft -tbd --threads-batch-draft -otd "
     "--override-tensor-draft --draft-* --spec-draft-* --spec-ngram-* --spec-synth-* -lcs "
     "--lookup-cache-static -lcd --lookup-cache-dynamic -Cd --cpu-mask-draft -Crd "
     "--cpu-range-draft -Cbd --cpu-mask-batch-draft -Crbd --cpu-range-batch-draft "
     "--cpu-strict-draft --cpu-strict-batch-draft --prio-draft --prio-batch-draft --poll-draft "
     "--poll-batch-draft",
     "VALUE", NULL, CHATS, NULL, ANYTHING},

    /* Vision: text is still served */
    {"-mm --mmproj -mmu --mmproj-url", "FILE", "LLAMA_ARG_MMPROJ", CHATS, NULL, ANYTHING},
    {"--mmproj-auto --no-mmproj --no-mmproj-auto --mmproj-offload --no-mmproj-offload", NULL, NULL,
     CHATS, NULL, ANYTHING},
    {"--image-min-tokens --image-max-tokens --mtmd-batch-max-tokens", "N", NULL, CHATS, NULL,
     NUMBER},
    {"-mmdev --mmproj-device --video-* -mv --model-vocoder --tts-lang --tts-voice", "VALUE", NULL,
     CHATS, NULL, ANYTHING},

    /* Logging */
    {"--log-colors", "[on|off|auto]", NULL, USERS, NULL, ON_OR_OFF},
    {"--perf --no-perf --log-prefix --no-log-prefix --log-timestamps --no-log-timestamps "
     "-e --escape --no-escape --log-jsonl --no-log-jsonl",
     NULL, NULL, USERS, NULL, ANYTHING},
    {"--log-prompts-dir", "FOLDER", NULL, USERS, NULL, ANYTHING},

    /* Quantizing */
    {"--allow-requantize", NULL, NULL, QUANTIZE, "keel always requantizes, with a warning",
     ANYTHING},

    /* llama-bench gives its switches values */
    {"--repack", "0|1", NULL, BENCH, NULL, ON_OR_OFF, .axis = "repack"},
    {"--no-host", "0|1", NULL, BENCH, NULL, ON_OR_OFF, .axis = "no_host"},
};

/* These values mean "off", and pass. */
#define UNLESS(values) .set = set_neutral, .choices = (values)
#define ALWAYS .set = set_neutral

#define NO_TLS "keel does not speak TLS; put a reverse proxy in front of it"
#define NO_TOOLS "keel runs no tools of its own; remove the flag, and let the client run them"
#define NO_EMBEDDINGS "keel only generates text; remove the flag"
#define NO_RECIPES "keel quantizes with its fixed recipes alone; remove the flag"

static const option refused[] = {
    {"-r --reverse-prompt", "TEXT", NULL, CHATS,
     "stop strings belong to requests; send \"stop\" with each", ALWAYS},
    {"-sp --special", NULL, NULL, CHATS, "keel hides control tokens in answers; remove the flag",
     ALWAYS},
    {"| --no-jinja", NULL, "LLAMA_ARG_JINJA", CHATS,
     "keel renders every chat template as Jinja; remove the flag, or pass --chat-template chatml",
     UNLESS("1")},

    {"--override-kv", "KEY=TYPE:VALUE", NULL, QUANTIZE,
     "keel copies the metadata as it is; change it afterwards, with gguf-set-metadata", ALWAYS},
    {"--lora --lora-scaled --control-vector*", "FILE", NULL, USERS,
     "keel applies no adapters; merge this one into the model, and load the result", ALWAYS},

    {"--ssl-key-file", "FILE", "LLAMA_ARG_SSL_KEY_FILE", SERVERS, NO_TLS, ALWAYS},
    {"--ssl-cert-file", "FILE", "LLAMA_ARG_SSL_CERT_FILE", SERVERS, NO_TLS, ALWAYS},
    {"--tools --tools-runtime --mcp-servers-*", "LIST", "LLAMA_ARG_TOOLS", SERVERS, NO_TOOLS,
     ALWAYS},
    {"-ag --agent --ui-mcp-proxy --webui-mcp-proxy", NULL, "LLAMA_ARG_AGENT", SERVERS, NO_TOOLS,
     UNLESS("0")},
    {"--embedding --embeddings", NULL, "LLAMA_ARG_EMBEDDINGS", SERVERS, NO_EMBEDDINGS, UNLESS("0")},
    {"--rerank --reranking", NULL, "LLAMA_ARG_RERANKING", SERVERS, NO_EMBEDDINGS, UNLESS("0")},
    {"--pooling", "TYPE", "LLAMA_ARG_POOLING", SERVERS, NO_EMBEDDINGS, UNLESS("none")},
    {"-embd --embeddings", "0|1", NULL, BENCH, NO_EMBEDDINGS, UNLESS("0")},
    {"--kv-unified-per-slot", "N", "LLAMA_ARG_KV_UNIFIED_PER_SLOT", SERVERS,
     "give each request a fixed share with -c and -np instead", UNLESS("0")},

    {"--connect --connect-code", NULL, NULL, SERVERS,
     "keel opens no tunnel; remove the flag, and use --host and --api-key", UNLESS("0")},
    {"--ple --shard", "FILES", NULL, USERS,
     "keel finds shards by their names; put them beside the first, and remove the flag", ALWAYS},
    {"--completion-bash", NULL, NULL, USERS,
     "keel's completions come with its packages, and with `make install`", ALWAYS},
    {"-rpc --rpc", "SERVERS", "LLAMA_ARG_RPC", LOADERS,
     "start keel with mpirun to use several machines", ALWAYS},
    {"-mu --model-url -dr --docker-repo", "NAME", "LLAMA_ARG_MODEL_URL", USERS,
     "download the file and pass it with -m, or use -hf", ALWAYS},
    {"--fim-* --gpt-oss-* --vision-* --embd-gemma-default", NULL, NULL, SERVERS,
     "keel has no presets; name the model with -hf", ALWAYS},

    {"--hellaswag --winogrande --multiple-choice --kl-divergence", NULL, NULL, PERPLEXITY,
     "keel measures perplexity alone; remove the flag", ALWAYS},
    {"--ppl-stride --ppl-output-type", "N", NULL, PERPLEXITY,
     "keel scores whole chunks, in one format; remove the flag", UNLESS("0")},
    {"--imatrix --include-weights --exclude-weights --output-tensor-type --token-embedding-type "
     "--tensor-type --tensor-type-file --prune-layers",
     "VALUE", NULL, QUANTIZE, NO_RECIPES, ALWAYS},
    {"--leave-output-tensor --pure --keep-split --dry-run", NULL, NULL, QUANTIZE, NO_RECIPES,
     ALWAYS},
};

const option_group options_without_effect = {"Accepted, with no effect", NO_EFFECT, without_effect,
                                             COUNT(without_effect)};
const option_group options_refused = {"Refused", REFUSED, refused, COUNT(refused)};

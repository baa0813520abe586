/* The terminal chat. Answers go to stdout, and everything else to stderr. */
#include "base/clock.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/conversation.h"
#include "cli/keyboard.h"
#include "cli/output.h"
#include "cli/user_file.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#define INTERRUPT_CHECK_MS 50

#define KEYS                                                                                       \
    "Ctrl-C stops an answer. A final \\ continues a line. /clear starts afresh; Ctrl-D leaves."

typedef struct {
    const settings *settings;
    engine *engine;
    conversation conversation;
    bool interactive;
} chat_session;

static atomic_bool interrupted;

static void on_interrupt(int number) {
    (void)number;
    interrupted = true;
}

static double per_second(uint32_t tokens, uint64_t ns) {
    return ns ? (double)tokens * (double)SECOND / (double)ns : 0;
}

/* Prints the answer as it comes, and leaves the last event in `event`. */
static void stream_answer(chat_session *chat, job *j, job_event *event) {
    bool at_line_start = false;
    /* The space that SentencePiece puts before a text is not worth showing. */
    bool skips_space = tokenizer_describe(engine_describe(chat->engine)->tokenizer)->adds_space;
    do {
        job_next(j, INTERRUPT_CHECK_MS, event);
        if ((event->kind != EVENT_TOKEN && event->kind != EVENT_END) || !event->text.length)
            continue;
        size_t skipped = skips_space && event->text.data[0] == ' ';
        skips_space = false;
        output_text(stdout, (str){event->text.data + skipped, event->text.length - skipped});
        fflush(stdout);
        conversation_answer(&chat->conversation, event->text);
        at_line_start = event->text.data[event->text.length - 1] == '\n';
    } while (event->kind != EVENT_END && !interrupted && !ferror(stdout));
    if (!at_line_start || interrupted)
        putchar('\n');
    fflush(stdout);
}

static status finish_answer(const chat_session *chat, const job_event *last, diag *d) {
    bool ended = last->kind == EVENT_END;
    if (ended && last->reason == END_ERROR)
        return fail(d, ERR_DEVICE, "%s", last->error->text);
    if (ended && last->reason == END_CONTEXT)
        log_warn("the answer stopped because the context is full; raise -c for longer ones");
    if (chat->interactive) {
        const job_timings *t = &last->timings;
        log_info("[prompt: %" PRIu32 " tokens, %.1f t/s; answer: %" PRIu32 " tokens, %.1f t/s]",
                 t->prompt, per_second(t->prompt, t->prompt_ns), t->generated,
                 per_second(t->generated, t->generate_ns));
        putchar('\n');
    }
    return OK;
}

static status answer(chat_session *chat, str question, diag *d) {
    const settings *s = chat->settings;
    const engine_info *info = engine_describe(chat->engine);
    uint32_t context = info->plan.slot_context;
    uint32_t room = MIN(context / 4, s->n_predict > 0 ? (uint32_t)s->n_predict : 4096);
    interrupted = false;
    conversation_prompt prompt;
    TRY(conversation_ask(&chat->conversation, question, info->tokenizer, context, room, &prompt,
                         d));
    if (prompt.forgotten)
        log_warn(
            "the context is full, so the oldest %zu exchange%s forgotten; raise -c to keep more",
            prompt.forgotten, prompt.forgotten == 1 ? " is" : "s are");

    job_request request = {
        .prompt = prompt.tokens,
        .max_tokens = MAX(s->n_predict, -1),
        .sampling = s->sampling,
        .markers = s->grammar.gbnf,
        .cache_prompt = s->cache_prompt,
        .shift = settings_shift(s),
    };
    job *j;
    TRY(engine_submit(chat->engine, &request, &j, d));
    job_event last;
    stream_answer(chat, j, &last);
    status result = finish_answer(chat, &last, d);
    job_release(j);
    return result;
}

static status take_turns(chat_session *chat, keyboard *keys, diag *d) {
    for (str line; keyboard_read(keys, &line) && !ferror(stdout);) {
        if (str_is(line, "/exit") || str_is(line, "/quit") || str_is(line, "/bye"))
            break;
        if (str_is(line, "/clear")) {
            conversation_clear(&chat->conversation);
        } else if (str_is(line, "/help")) {
            fputs(KEYS "\n", stderr);
        } else if (line.length && answer(chat, line, d) != OK) {
            /* Someone at the keyboard can try again; a script must learn that it failed. */
            if (!chat->interactive || d->code == ERR_DEVICE)
                return d->code;
            fprintf(stderr, "error: %s\n", d->text);
        }
    }
    return OK;
}

static status converse(chat_session *chat, diag *d) {
    chat->interactive = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    if (chat->interactive) {
        /* Reading the keyboard is still cut short: libedit has its own handler meanwhile. */
        sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
                  NULL);
        fputs(KEYS "\n\n", stderr);
    }
    keyboard keys;
    status result = keyboard_open(&keys, chat->interactive, MAX_MESSAGE_BYTES, d);
    if (result == OK)
        result = take_turns(chat, &keys, d);
    keyboard_close(&keys);
    return result;
}

/* The message of -p and -f. Its data is NULL if neither was given. */
static status single_question(const settings *s, str *question, diag *d) {
    *question = s->prompt ? str_from(s->prompt) : (str){0};
    if (!s->file)
        return OK;
    str text;
    TRY(user_file_text(s->file, MAX_MESSAGE_BYTES, s->memory, &text, d));
    strbuf joined = {.memory = s->memory};
    if (s->prompt)
        strbuf_printf(&joined, "%s\n\n", s->prompt);
    strbuf_add(&joined, trim_space(text));
    *question = strbuf_str(&joined);
    return joined.failed ? fail(d, ERR_MEMORY, "the message is too long to hold; shorten it") : OK;
}

static status run(settings *s, diag *d) {
    if (s->replies.budget > 0)
        return fail(d, ERR_UNSUPPORTED,
                    "only the server can cut reasoning short; pass --reasoning-budget 0 or -1");
    str question;
    TRY(single_question(s, &question, d));
    char path[PATH_MAX];
    engine_options options;
    TRY(load_options(s, path, &options, d));
    options.max_jobs = 1;
    options.caller_bytes = conversation_bytes() + MAX_MESSAGE_BYTES;
    chat_setup setup;
    TRY(load_chat(s, &options, &setup, d));

    chat_session chat = {.settings = s};
    status result = load_check(s, &options, d);
    if (result == OK)
        result = conversation_open(&chat.conversation, &setup, s->system_prompt, d);
    if (result == OK)
        result = load_engine(&options, &chat.engine, d);
    if (result == OK) {
        settings_log_no_effect(s);
        result = question.data ? answer(&chat, question, d) : converse(&chat, d);
    }
    unload_engine(chat.engine);
    conversation_close(&chat.conversation);
    chat_template_free(setup.template);
    return result;
}

static void explain_keys(void) {
    puts("From a pipe, each line is one message.\n" KEYS);
}

const command run_command = {
    .id = RUN,
    .name = "run",
    .operands = "(-m FILE | -hf USER/REPO) [-p MESSAGE] [options]",
    .summary = "Chats with a model in the terminal.",
    .run = run,
    .more_help = explain_keys,
};

/* chat.h: turns a conversation into a prompt with the model's own Jinja template.
 * A compiled template never changes, and any number of threads may render it. */
#ifndef KEEL_CHAT_CHAT_H
#define KEEL_CHAT_CHAT_H

#include "base/json.h"

typedef struct chat_template chat_template;

/* What a template does with its input, found by rendering probes. */
typedef struct {
    bool system_role;
    bool tools;
    bool tool_calls;
    bool parallel_tool_calls;
} chat_caps;

/* `source` is Jinja, or the name "chatml"; an empty one means ChatML too. Copies all three texts.
 */
MUST_USE status chat_template_compile(str source, str bos_token, str eos_token, chat_template **t,
                                      diag *d);
void chat_template_free(chat_template *t); /* takes NULL too */

/* Compiles a second template, which takes the place of `t` for inputs that have tools. Call it at
 * most once, before `t` is used. A failure leaves `t` as it was. */
MUST_USE status chat_template_add_tool_use(chat_template *t, str source, diag *d);

uint64_t chat_template_host_bytes(const chat_template *t); /* the memory that it holds */
str chat_template_source(const chat_template *t);
str chat_template_tool_use_source(const chat_template *t); /* empty if it has none */
chat_caps chat_template_caps(const chat_template *t);      /* of the one that gets the tools */

typedef struct {
    const json_t *messages;  /* OpenAI's form; content is a string, null, or a list of parts */
    const json_t *tools;     /* or NULL */
    const json_t *variables; /* chat_template_kwargs, or NULL */
    bool add_generation_prompt;
    bool continue_final_message; /* a last assistant turn is left open for the model to go on */
} chat_input;

/* Checks the messages and renders them. The prompt and all working memory come from `memory`.
 * ERR_INPUT: bad messages, or the template refused them. ERR_MEMORY: the arena ran out. */
MUST_USE status chat_render(const chat_template *t, const chat_input *in, arena *memory,
                            str *prompt, diag *d);

#endif

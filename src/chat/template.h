/* template.h: a compiled template, as the files of this folder share it. */
#ifndef KEEL_CHAT_TEMPLATE_H
#define KEEL_CHAT_TEMPLATE_H

#include "chat/jinja/jinja.h"
#include "chat/messages.h"
#include "chat/reply_form.h"

struct chat_template {
    arena memory; /* holds this struct too */
    const jinja_template *compiled;
    str bos_token, eos_token;
    chat_template *tool_use; /* owned; or NULL */

    /* What the probes find */
    message_rules rules;
    chat_caps caps;
    const call_syntax *calls;
    const thought_syntax *thoughts; /* NULL if it knows of no reasoning */
};

/* Renders prepared messages, and may add to them. `memory` must be the bound arena. */
MUST_USE status template_render(const chat_template *t, const chat_input *in, arena *memory,
                                str *prompt, diag *d);

/* Renders small conversations, to learn what the template takes and how its model writes. */
MUST_USE status template_probe(chat_template *t, diag *d);

#endif

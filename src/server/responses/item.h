/* item.h: the items of a response's output. Each has one text, which arrives in parts. */
#ifndef KEEL_SERVER_RESPONSES_ITEM_H
#define KEEL_SERVER_RESPONSES_ITEM_H

#include "server/generation.h"
#include "server/responses/custom_text.h"
#include "server/responses/tools.h"

typedef enum { ITEM_NONE, ITEM_REASONING, ITEM_MESSAGE, ITEM_FUNCTION, ITEM_CUSTOM } item_kind;

/* The item under way. Zeroed, it stands before the first. */
typedef struct {
    item_kind kind;
    uint32_t index;

    /* Calls */
    uint32_t call;
    char name[MAX_PART_BYTES];
    tool_entry tool;
    custom_reader reader;
    char input[MAX_PART_BYTES + INPUT_SLACK_BYTES];
} item;

/* An item's words in the API. */
typedef struct {
    const char *type, *id_prefix;
    const char *part_type; /* of the content part that holds the text; NULL for a call */
    const char *text_key;
    const char *delta_event, *done_event;
} item_words;

const item_words *words_of(const item *it);

/* Whether `part` begins the next item; and then, moves on to that. `tools` is for tool_find. */
bool item_ends_at(const item *it, const reply_part *part);
void item_advance(item *it, const reply_part *part, str tools);

/* What the part adds to the item's text; perhaps nothing. Call it once for each part. */
str item_text(item *it, const reply_part *part);

void write_item_id(writer *w, const char *key, const generation *g, const item *it);

/* An item, or its content part, around its text, which continue_string writes. */
void begin_item(writer *w, const char *key, const generation *g, const item *it);
void end_item(writer *w, const item *it, const char *item_status);
void begin_content_part(writer *w, const char *key, const item *it);
void end_content_part(writer *w);

/* As it is announced: in progress, and with no content. */
void write_new_item(writer *w, const char *key, const generation *g, const item *it);

#endif

/* answer_size.h: the most that an answer can need, which is reserved before it begins. */
#ifndef KEEL_SERVER_ANSWER_SIZE_H
#define KEEL_SERVER_ANSWER_SIZE_H

#include "server/generation.h"

/* The loop stops to send once it has written this much. The buffer holds that, and one more turn.
 */
size_t batch_bytes(const task *t);
uint64_t answer_buffer_bytes(const generation *g);

/* For tokens that must follow the text: the entries for each, and the room for all; 0 if none. */
size_t record_width(const task *t);
uint64_t record_bytes(const generation *g);

#endif

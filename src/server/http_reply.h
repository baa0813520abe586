/* http_reply.h: sends a request's reply: its headers, and then its body as that is made. */
#ifndef KEEL_SERVER_HTTP_REPLY_H
#define KEEL_SERVER_HTTP_REPLY_H

#include "server/connections.h"

#define REPLY_BLOCK_BYTES (8 * KIB) /* the library's buffer for a reply that is not chunked */

/* Hands the reply to the library. False if the connection must close. */
bool http_reply_send(connection *c);

/* For a connection whose own thread waits for the client: writes a whole reply to its socket. That
 * is the refusal that the request has already, or else `why`. */
void http_reply_interject(const connection *c, const refusal *why);

#endif

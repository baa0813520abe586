/* gate.h: judges by its headers whether a request may pass: its web origin, host name and key. */
#ifndef KEEL_SERVER_GATE_H
#define KEEL_SERVER_GATE_H

#include "server/request.h"

/* Gives the request its route, or else its reply. Never waits. */
void gate_judge(request *r, const char *method, const char *path);

#endif

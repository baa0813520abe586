#include "hub/client.h"

#include "base/clock.h"
#include "base/web.h"
#include "hub/cache.h"
#include "hub/token.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_ENDPOINT "https://huggingface.co"
#define STALL_SECONDS 30
#define HURRY_SECONDS 4L
#define MAX_TRIES 3

struct hub_client {
    CURL *curl;
    char token[MAX_TOKEN_BYTES + 1];
    struct curl_slist *headers; /* the token, or NULL */
    const char *repo;
    char base_url[512];
    char endpoint[512]; /* the same without a password, for messages */
    long stall_seconds;
    char curl_error[CURL_ERROR_SIZE];

    /* The request in progress. */
    transfer *request;
    diag *problem;
    status received;
    uint64_t last_heard;
    char refusal[160]; /* the server's own words */
    bool is_gated;
};

static status read_endpoint(hub_client *c, diag *d) {
    const char *variable = hub_setting("MODEL_ENDPOINT") ? "MODEL_ENDPOINT" : "HF_ENDPOINT";
    const char *url = hub_setting(variable) ? hub_setting(variable) : DEFAULT_ENDPOINT;
    size_t length = strlen(url);
    bool is_web = strncmp(url, "https://", 8) == 0 || strncmp(url, "http://", 7) == 0;
    if (!is_web || length >= sizeof c->endpoint)
        return fail(d, ERR_INPUT, "%s is not a web address; write it like " DEFAULT_ENDPOINT,
                    variable);
    while (url[length - 1] == '/')
        length--;
    memcpy(c->base_url, url, length);

    const char *host = strstr(url, "//") + 2;
    const char *at = memrchr(host, '@', strcspn(host, "/"));
    int scheme_length = (int)(host - url);
    snprintf(c->endpoint, sizeof c->endpoint, "%.*s%s", scheme_length, url,
             c->base_url + (at ? at + 1 - url : scheme_length));
    return OK;
}

static status add_token(hub_client *c, const char *given, diag *d) {
    TRY(token_find(given, c->token, d));
    if (!c->token[0])
        return OK;
    char header[sizeof c->token + 32];
    snprintf(header, sizeof header, "Authorization: Bearer %s", c->token);
    c->headers = curl_slist_append(NULL, header);
    return c->headers ? OK : fail(d, ERR_MEMORY, "no memory to start a download; free some");
}

/* They go into a message, so they are dropped if they quote the token. */
static void keep_refusal(hub_client *c, str words) {
    if (!c->token[0] || !memmem(words.data, words.length, c->token, strlen(c->token)))
        snprintf(c->refusal, sizeof c->refusal, "%.*s", STR_ARG(words));
}

/* "bytes FIRST-LAST/WHOLE" */
static void read_range(transfer *t, const char *value) {
    const char *first = strchr(value, ' ');
    const char *whole = strchr(value, '/');
    t->offset = first ? strtoull(first + 1, NULL, 10) : UNKNOWN_SIZE;
    t->whole_size =
        whole && isdigit((uint8_t)whole[1]) ? strtoull(whole + 1, NULL, 10) : UNKNOWN_SIZE;
}

/* <URL>; rel="next". Only the query is kept: mirrors pass on links to the hub behind them. */
static void read_link(transfer *t, const char *value) {
    const char *end = strstr(value, ">; rel=\"next\"");
    const char *query = end ? memrchr(value, '?', (size_t)(end - value)) : NULL;
    if (query)
        snprintf(t->next_page, sizeof t->next_page, "%.*s", (int)(end - query - 1), query + 1);
}

/* Each redirect brings an answer of its own, and only the last one counts. */
static void start_answer(hub_client *c, long http_status) {
    c->request->http_status = http_status;
    c->request->offset = 0;
    c->request->whole_size = UNKNOWN_SIZE;
    c->request->next_page[0] = 0;
    c->refusal[0] = 0;
    c->is_gated = false;
}

static size_t on_header(char *data, size_t size, size_t count, void *context) {
    hub_client *c = context;
    transfer *t = c->request;
    c->last_heard = clock_now();
    char line[4096];
    snprintf(line, sizeof line, "%.*s", (int)(size * count), data);
    line[strcspn(line, "\r\n")] = 0;

    const char *value = header_value(line, "HTTP/");
    if (value)
        start_answer(c, strtol(value + strcspn(value, " "), NULL, 10));
    value = header_value(line, "Content-Length:");
    if (value && t->http_status == 200)
        t->whole_size = strtoull(value, NULL, 10);
    value = header_value(line, "Content-Range:");
    if (value && t->http_status == 206)
        read_range(t, value);
    value = header_value(line, "Link:");
    if (value)
        read_link(t, value);
    value = header_value(line, "X-Error-Message:");
    if (value)
        keep_refusal(c, str_from(value));
    value = header_value(line, "X-Error-Code:");
    if (value)
        c->is_gated = strcmp(value, "GatedRepo") == 0;
    return size * count;
}

static bool is_success(long http_status) {
    return http_status == 200 || http_status == 206;
}

static size_t on_body(char *data, size_t size, size_t count, void *context) {
    hub_client *c = context;
    str bytes = {data, size * count};
    if (!is_success(c->request->http_status)) {
        if (!c->refusal[0] && bytes.length > 0 && data[0] != '<')
            keep_refusal(c, bytes);
        return 0;
    }
    c->received = c->request->receive(c->request, bytes, c->problem);
    c->last_heard = clock_now();
    return c->received == OK ? bytes.length : 0;
}

/* libcurl calls this about once a second, even while nothing arrives. */
static int on_tick(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                   curl_off_t sent) {
    (void)to_get, (void)got, (void)to_send, (void)sent;
    const hub_client *c = context;
    return clock_now() - c->last_heard > (uint64_t)c->stall_seconds * SECOND;
}

/* NULL leaves it to libcurl. That ignores the curl program's variables, and knows only the place
 * of the distribution that built it, which in a portable keel may not be this one. */
static const char *find_certificates(void) {
    static const char *const elsewhere[] = {"/etc/pki/tls/certs/ca-bundle.crt",
                                            "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    const char *named =
        hub_setting(hub_setting("CURL_CA_BUNDLE") ? "CURL_CA_BUNDLE" : "SSL_CERT_FILE");
    if (named || access("/etc/ssl/certs/ca-certificates.crt", R_OK) == 0)
        return named;
    for (size_t i = 0; i < COUNT(elsewhere); i++) {
        if (access(elsewhere[i], R_OK) == 0)
            return elsewhere[i];
    }
    return NULL;
}

static void configure(hub_client *c) {
    CURL *curl = c->curl;
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "keel");
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, c->curl_error);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, c);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, c);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, c);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);

    /* libcurl drops an Authorization header when a redirect changes scheme, host or port. */
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, c->headers);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    bool is_secure = strncmp(c->endpoint, "https:", 6) == 0;
#if LIBCURL_VERSION_NUM >= 0x075500
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, is_secure ? "https" : "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS,
                     (long)(CURLPROTO_HTTPS | (is_secure ? 0 : CURLPROTO_HTTP)));
#endif

    const char *bundle = find_certificates();
    if (bundle)
        curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
}

status client_open(const char *repo, const char *token, hub_client **client, diag *d) {
    hub_client *c = calloc(1, sizeof *c);
    if (!c || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(c);
        return fail(d, ERR_IO, "libcurl does not start; download the model by hand, and use -m");
    }
    c->repo = repo;
    const char *timeout = hub_setting("HF_HUB_DOWNLOAD_TIMEOUT");
    long seconds = timeout ? strtol(timeout, NULL, 10) : 0;
    c->stall_seconds = seconds > 0 ? MIN(seconds, 86400) : STALL_SECONDS;
    c->curl = curl_easy_init();
    status result = c->curl ? read_endpoint(c, d)
                            : fail(d, ERR_MEMORY, "no memory to start a download; free some");
    if (result == OK)
        result = add_token(c, token, d);
    if (result != OK) {
        client_close(c);
        return result;
    }
    configure(c);
    *client = c;
    return OK;
}

void client_close(hub_client *client) {
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->headers);
    curl_global_cleanup();
    free(client);
}

const char *client_endpoint(const hub_client *client) {
    return client->endpoint;
}

void client_explain_gated(const hub_client *client, diag *d) {
    diag_set(d, ERR_INPUT, "%s is gated; accept its terms at %s/%s, and %s", client->repo,
             client->endpoint, client->repo,
             client->headers ? "check that the token may read it"
                             : "give a token with -hft or HF_TOKEN");
}

static status explain_refusal(const hub_client *c, transfer *t, diag *d) {
    long code = t->http_status;
    t->may_retry = code == 408 || code == 429 || code >= 500;
    curl_off_t wait = 0;
    curl_easy_getinfo(c->curl, CURLINFO_RETRY_AFTER, &wait);
    t->retry_after_seconds = (unsigned)MIN(MAX(wait, 0), 60);
    if (c->is_gated) {
        client_explain_gated(c, d);
        return ERR_INPUT;
    }
    char answer[sizeof c->refusal + 32];
    snprintf(answer, sizeof answer, "HTTP %ld%s%s", code, c->refusal[0] ? ": " : "", c->refusal);
    if (code == 401 && c->headers)
        return fail(d, ERR_INPUT,
                    "the hub refused the token for %s (%s); check -hft, HF_TOKEN or hf auth login",
                    c->repo, answer);
    /* To a stranger, the hub does not tell a private repository from a missing one. */
    if (code == 401)
        return fail(d, ERR_INPUT,
                    "%s does not exist or is private (%s); check the name, or give a token with "
                    "-hft or HF_TOKEN",
                    c->repo, answer);
    if (code == 403)
        return fail(d, ERR_INPUT,
                    "access to %s is denied (%s); give a token that may read it, with -hft or "
                    "HF_TOKEN",
                    c->repo, answer);
    if (code == 404)
        return fail(d, ERR_INPUT, "%s was not found at %s (%s); check the name", c->repo,
                    c->endpoint, answer);
    return fail(d, ERR_IO, "%s failed to serve %s (%s); try again later", c->endpoint, c->repo,
                answer);
}

static status explain_connection(const hub_client *c, CURLcode code, transfer *t, diag *d) {
    const char *cause = c->curl_error[0] ? c->curl_error : curl_easy_strerror(code);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        cause = "the connection stalled";
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return fail(d, ERR_IO,
                    "cannot verify %s: %s; install ca-certificates, or name your own with "
                    "CURL_CA_BUNDLE",
                    c->endpoint, cause);
    t->may_retry = code != CURLE_UNSUPPORTED_PROTOCOL && code != CURLE_URL_MALFORMAT &&
                   code != CURLE_TOO_MANY_REDIRECTS;
    return fail(d, ERR_IO, "cannot get %s from %s: %s; check the network, and try again", c->repo,
                c->endpoint, cause);
}

status client_get(hub_client *client, transfer *t, diag *d) {
    client->request = t;
    client->problem = d;
    client->received = OK;
    client->last_heard = clock_now();
    start_answer(client, 0);
    t->may_retry = false;
    t->retry_after_seconds = 0;

    char url[2 * PATH_MAX];
    char range[48];
    snprintf(url, sizeof url, "%s%s", client->base_url, t->route);
    int length = snprintf(range, sizeof range, "%llu-", (unsigned long long)t->from);
    if (t->until)
        snprintf(range + length, sizeof range - (size_t)length, "%llu",
                 (unsigned long long)t->until - 1);
    curl_easy_setopt(client->curl, CURLOPT_URL, url);
    curl_easy_setopt(client->curl, CURLOPT_RANGE, t->from || t->until ? range : NULL);
    curl_easy_setopt(client->curl, CURLOPT_TIMEOUT, t->in_a_hurry ? HURRY_SECONDS : 0L);
    CURLcode code = curl_easy_perform(client->curl);
    client->request = NULL;
    client->problem = NULL;

    if (client->received != OK)
        return client->received;
    bool was_answered = code == CURLE_OK || code == CURLE_WRITE_ERROR || t->http_status >= 400;
    if (was_answered && !is_success(t->http_status))
        return explain_refusal(client, t, d);
    return code == CURLE_OK ? OK : explain_connection(client, code, t, d);
}

void client_back_off(const transfer *t, unsigned failures) {
    uint64_t wait = (125 * MILLISECOND) << MIN(failures, 7);
    struct timespec pause = clock_timespec(MAX(wait, t->retry_after_seconds * SECOND));
    nanosleep(&pause, NULL);
}

bool client_await_retry(const transfer *t, unsigned failures) {
    if (!t->may_retry || failures >= MAX_TRIES)
        return false;
    client_back_off(t, failures);
    return true;
}

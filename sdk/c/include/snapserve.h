/*
 * snapserve's C interface. It is generated from sdk/c/src/lib.rs, so do not edit it.
 *
 * - Every function may be called from any thread, also at once.
 * - All text is UTF-8 and ends with a NUL. The library keeps no pointer that it is given.
 * - A status is one of HTTP: 200 is success. With a failure, the reply is {"error": {"message": ..., "code": ...}}.
 * - A `char **reply` may be NULL. If it is not, it is always given a string, which you free with snapserve_free.
 * - Handles are numbers that are never used twice, so a stale one gives an error. 0 is never a valid handle.
 */

#ifndef SNAPSERVE_H
#define SNAPSERVE_H

#include <stdint.h>

/**
 * An open service: a store of models, a scheduler and its worker processes.
 */
typedef uint64_t snapserve_service_t;

/**
 * A request that has been made and not yet waited for.
 */
typedef uint64_t snapserve_request_t;

/**
 * Takes one event of a streamed reply, as JSON. The text belongs to the library, and is valid only during the
 * call. The callback may call any function here. It must return, and not throw or jump.
 */
typedef void (*snapserve_event_fn)(const char *event, void *user_data);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Starts a service, and returns when the models that `settings` names are fetched and loaded.
 *
 * `settings` is a JSON object with the keys of the TOML file of settings. It must have `worker_program`: the
 * path of the snapserve binary that came with this library. Accelerators' modules are found beside that.
 *
 * Gives 0 if it fails. `*reply` is then the error, and otherwise `{"version": ...}`.
 *
 * # Safety
 *
 * `settings` is a string or NULL, and `reply` can be written to or is NULL.
 */
snapserve_service_t snapserve_open(const char *settings,
                                   char **reply);

/**
 * Makes a request of any route of the HTTP API, such as "POST" and "/v1/chat/completions", and returns at once.
 * `body` is JSON, or NULL. Requests run side by side, and no socket is opened.
 *
 * Pass the result to snapserve_wait exactly once. That frees the request, and reports any failure.
 *
 * # Safety
 *
 * `method`, `path` and `body` are each a string or NULL.
 */
snapserve_request_t snapserve_request(snapserve_service_t service,
                                      const char *method,
                                      const char *path,
                                      const char *body);

/**
 * Waits for a request's end, and gives its status.
 *
 * If its body had `"stream": true`, `on_event` is called on this thread with each event, and after a success
 * `*reply` is `null`. Otherwise `*reply` is the whole reply. `on_event` may be NULL. Events are kept until they are
 * waited for, so a slow callback holds up no other request.
 *
 * # Safety
 *
 * `on_event` may be called with `user_data`, and `reply` can be written to or is NULL.
 */
int snapserve_wait(snapserve_request_t request,
                   snapserve_event_fn on_event,
                   void *user_data,
                   char **reply);

/**
 * Stops a request's work, wherever it is. Its snapserve_wait gets no further event, and gives 499 unless the
 * request had ended. A handle that is stale is ignored.
 */
void snapserve_cancel(snapserve_request_t request);

/**
 * Ends a service, and returns when its worker processes and threads are gone. Requests that had not ended get
 * the status 503, and must still be waited for. A handle that is stale is ignored.
 */
void snapserve_close(snapserve_service_t service);

/**
 * Frees a reply.
 *
 * # Safety
 *
 * `reply` is NULL, or a reply of this library's that has been neither changed nor freed.
 */
void snapserve_free(char *reply);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* SNAPSERVE_H */

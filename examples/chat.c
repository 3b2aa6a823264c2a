// Asks a model one question, and prints each event of its answer as it comes.
//
//   cc examples/chat.c -Iinclude -L. -lsnapserve_c -Wl,-rpath,"$PWD" -o chat
//   ./chat '{"worker_program": "./snapserve", "models": ["ibm-granite/granite-4.0-350m:Q8_0"]}'

#include <snapserve.h>
#include <stdio.h>

// Each event is a chunk of OpenAI's API. A real program would read it with a JSON library.
static void print_event(const char *event, void *file) {
    fprintf(file, "%s\n", event);
    fflush(file);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s SETTINGS\n", argv[0]);
        return 2;
    }

    char *reply;
    snapserve_service_t service = snapserve_open(argv[1], &reply);
    if (!service) {
        fprintf(stderr, "%s\n", reply);
        snapserve_free(reply);
        return 1;
    }
    snapserve_free(reply);

    const char *body = "{\"messages\": [{\"role\": \"user\", \"content\": \"What is the capital of France?\"}],"
                       " \"temperature\": 0, \"max_tokens\": 32, \"stream\": true}";
    snapserve_request_t request = snapserve_request(service, "POST", "/v1/chat/completions", body);
    int status = snapserve_wait(request, print_event, stdout, &reply);
    if (status != 200) {
        fprintf(stderr, "%s\n", reply);
    }
    snapserve_free(reply);

    snapserve_close(service);
    return status != 200;
}

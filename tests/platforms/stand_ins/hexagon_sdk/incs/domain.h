// The names that ggml uses and that FastRPC's open headers lack. Their layouts and values are made up.
#pragma once

#include <remote.h>
#include <stdint.h>

enum { FASTRPC_GET_DOMAINS, FASTRPC_NSP };

#define DOMAINS_LIST_FLAGS_SET_TYPE(flags, type) ((flags) | (type))
#define FASTRPC_MAP_FD_DELAYED_EXTENDED FASTRPC_MAP_FD_DELAYED

typedef struct domain domain;

static domain supported_domains[1];

typedef struct {
    int  type, id, status, instance_id;
    char name[32];
} fastrpc_domain;

typedef struct {
    int id;

    struct {
        fastrpc_domain * domains;
        int              max_domains, num_domains;
        uint64_t         flags;
    } sys;
} system_req_payload;

// The functions that the IDL compiler would declare for ggml's htp_iface.idl.
#pragma once

#include <remote.h>
#include <stdint.h>

typedef struct {
    uint32_t events[8];
} htp_iface_pmu_conf;

int htp_iface_open(const char * uri, remote_handle64 * handle);
int htp_iface_close(remote_handle64 handle);
int htp_iface_start(remote_handle64 handle, uint32_t session, uint64_t queue, uint32_t hvx, uint32_t hmx, uint64_t vmem);
int htp_iface_stop(remote_handle64 handle);
int htp_iface_munmap(remote_handle64 handle, uint32_t descriptor);
int htp_iface_profiler(remote_handle64 handle, uint32_t mode, const htp_iface_pmu_conf * counters);
int htp_iface_etm(remote_handle64 handle, uint32_t enable);
int htp_iface_hwinfo(remote_handle64 handle, unsigned * threads, unsigned * hvx, unsigned * hmx, unsigned long long * vtcm);
int htp_iface_clocks(remote_handle64 handle, uint32_t mode);

// ggml's RPC device, posing as the module of a device that the test machine lacks, with faults.
//
// It takes its name from its file's, and has a server of its own on a thread. It does not run Q5_0.
// While the file `<name>.fault` exists in HOME, it acts on the word in it. Each power mode that it is
// given is added to the file `<name>.modes` there.

#include "ggml-backend-impl.h"
#include "ggml-rpc.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

namespace {

const char *          name;
ggml_backend_device_i real_device;
ggml_backend_i        real_backend;
ggml_backend_reg_i    real_registry;

std::string fault() {
    std::string word;
    std::ifstream(std::string(std::getenv("HOME")) + "/" + name + ".fault") >> word;
    return word;
}

ggml_status compute(ggml_backend_t backend, ggml_cgraph * graph) {
    if (fault() == "crash") {
        std::abort();
    }
    return fault() == "idle" ? GGML_STATUS_SUCCESS : real_backend.graph_compute(backend, graph);
}

ggml_backend_t start(ggml_backend_dev_t device, const char * parameters) {
    ggml_backend_t backend       = real_device.init_backend(device, parameters);
    real_backend                 = backend->iface;
    backend->iface.graph_compute = compute;
    return backend;
}

bool supports(ggml_backend_dev_t, const ggml_tensor * node) {
    // Adreno's engine must not ask for flash attention.
    if (node->op == GGML_OP_FLASH_ATTN_EXT && std::string(name) == "GPUOpenCL") {
        std::ofstream(std::string(std::getenv("HOME")) + "/asked-for-flash-attention");
    }
    return node->op != GGML_OP_MUL_MAT || node->src[0]->type != GGML_TYPE_Q5_0;
}

bool set_clocks(ggml_backend_dev_t, uint32_t mode) {
    return static_cast<bool>(std::ofstream(std::string(std::getenv("HOME")) + "/" + name + ".modes", std::ios::app) << mode);
}

void * function_named(ggml_backend_reg_t registry, const char * function) {
    if (std::string(function) == "ggml_hexagon_set_clocks") {
        return reinterpret_cast<void *>(set_clocks);
    }
    return real_registry.get_proc_address(registry, function);
}

// Gives the address of a new server for the CPU, once it listens.
std::string serve() {
    sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, {} };
    socklen_t   length  = sizeof(address);
    auto *      generic = reinterpret_cast<sockaddr *>(&address);
    int         probe   = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(probe, generic, length) != 0 || getsockname(probe, generic, &length) != 0) {
        std::abort();
    }
    close(probe);
    std::string endpoint = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    std::thread([endpoint] {
        ggml_backend_dev_t cpu = ggml_backend_dev_by_name("CPU");
        ggml_backend_rpc_start_server(endpoint.c_str(), nullptr, 1, 1, &cpu);
    }).detach();
    for (bool listens = false; !listens; close(probe)) {
        usleep(1000);
        probe   = socket(AF_INET, SOCK_STREAM, 0);
        listens = connect(probe, generic, length) == 0;
    }
    return endpoint;
}

ggml_backend_reg_t pose() {
    Dl_info self;
    dladdr(static_cast<const void *>(&name), &self);
    name = std::string(self.dli_fname).find("libggml-hexagon") == std::string::npos ? "GPUOpenCL" : "HTP0";
    const std::ofstream mark(std::string(std::getenv("HOME")) + "/" + name + ".loaded");
    if (fault() == "crash") {
        std::abort();
    }
    ggml_backend_reg_t registry = ggml_backend_rpc_add_server(serve().c_str());
    ggml_backend_dev_t device   = ggml_backend_reg_dev_get(registry, 0);
    real_device                 = device->iface;
    device->iface.get_name      = [](ggml_backend_dev_t) { return name; };
    device->iface.init_backend  = start;
    device->iface.supports_op   = supports;
    device->reg                 = registry;

    real_registry                    = registry->iface;
    registry->iface.get_proc_address = function_named;
    return registry;
}

}  // namespace

extern "C" ggml_backend_reg_t ggml_backend_init() {
    static ggml_backend_reg_t registry = pose();
    return registry;
}

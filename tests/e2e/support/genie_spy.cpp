// Stands before the real libGenie, and adds a line of JSON to `genie.calls` in HOME for some of the calls
// that it passes on. The library's other functions are found through this one, which is linked with it.
//
// While the file `genie.hold` exists in HOME, a query waits. GENIE_API_MINOR replaces that version.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace {

std::string in_home(const char * name) {
    return std::string(std::getenv("HOME")) + "/" + name;
}

void record(const char * call, const std::string & json) {
    std::ofstream(in_home("genie.calls"), std::ios::app) << "[\"" + std::string(call) + "\", " + json + "]\n";
}

template <typename... Arguments> int pass_on(const char * call, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_NEXT, call))(arguments...);
}

}  // namespace

extern "C" {

int Genie_getApiMinorVersion() {
    const char * minor = std::getenv("GENIE_API_MINOR");
    return minor != nullptr ? std::stoi(minor) : pass_on(__func__);
}

int GenieDialogConfig_createFromJson(const char * json, void * config) {
    const int status = pass_on(__func__, json, config);
    record("config", json);
    record("config status", std::to_string(status));
    return status;
}

int GenieNodeConfig_createFromJson(const char * json, void * config) {
    record("node", json);
    const std::string text  = json;
    const std::string key   = R"("extensions":")";
    const size_t      found = text.find(key);
    if (found != std::string::npos) {
        const size_t start = found + key.size();
        std::string  settings;
        std::getline(std::ifstream(text.substr(start, text.find('"', start) - start)), settings);
        record("backend", settings);
    }
    return pass_on(__func__, json, config);
}

int GenieDialog_setPerformancePolicy(void * dialog, int policy) {
    record("policy", std::to_string(policy));
    return pass_on(__func__, dialog, policy);
}

int GenieDialog_save(void * dialog, const char * folder) {
    const int status = pass_on(__func__, dialog, folder);
    size_t    bytes  = 0;
    for (const auto & file : std::filesystem::directory_iterator(folder)) {
        bytes += file.is_symlink() ? 0 : file.file_size();
    }
    record("bytes saved to the disk", std::to_string(bytes));
    return status;
}

int GenieDialog_query(void * dialog, const char * text, int code, void * callback, void * data) {
    record("query", "\"" + std::string(text) + "\"");
    while (access(in_home("genie.hold").c_str(), F_OK) == 0) {
        usleep(1000);
    }
    return pass_on(__func__, dialog, text, code, callback, data);
}
}

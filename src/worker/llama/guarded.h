// No exception leaves our C++: one that reached Rust would end the process.

#pragma once

#include <exception>
#include <string>

// Takes a call's text: its result, or the reason that it failed.
struct snapserve_sink {
    void * target;
    void (*write)(void * target, const char * text, size_t length);
};

template <typename Call> bool guarded(snapserve_sink sink, Call call) noexcept {
    std::string text;
    bool        ok = false;
    try {
        text = call();
        ok   = true;
    } catch (const std::exception & error) {
        text = error.what();
    } catch (...) {
        text = "unknown C++ exception";
    }
    sink.write(sink.target, text.data(), text.size());
    return ok;
}

//! Compiles our C++ against the llama.cpp tree that the sys crate built.

use std::{env, fs, path::PathBuf};

fn main() {
    let files =
        ["src/worker/llama/shim.cpp", "src/worker/llama/drafter.cpp", "src/worker/llama/hook/hook.cpp"];
    for file in files.iter().chain(&["src/worker/llama/guarded.h"]) {
        println!("cargo::rerun-if-changed={file}");
    }
    let source = llama_source();
    let mut build = cc::Build::new();
    build.cpp(true).std("c++17").warnings(false).files(files);
    if env::var_os("CARGO_FEATURE_DYNAMIC").is_some() {
        build.define("SNAPSERVE_DYNAMIC", None);
    }
    build.includes(
        ["common", "include", "src", "ggml/include", "ggml/src", "ggml/src/ggml-cpu", "tools/mtmd", "vendor"]
            .map(|dir| source.join(dir)),
    );
    build.flag_if_supported("/EHsc").compile("snapserve_shim");
}

/// The sys crate exports neither the `common` headers nor their place, but CMake's cache names it.
fn llama_source() -> PathBuf {
    let root = PathBuf::from(env::var_os("DEP_LLAMA_ROOT").expect("llama-cpp-sys-2 exports its root"));
    let cache = fs::read_to_string(root.join("build/CMakeCache.txt")).expect("CMake has built llama.cpp");
    let home = cache.lines().find_map(|line| line.strip_prefix("CMAKE_HOME_DIRECTORY:INTERNAL="));
    home.expect("CMake's cache names the source tree").into()
}

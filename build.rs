//! Compiles our C++ against the llama.cpp tree that the sys crate built, and gives a Windows binary its manifest.

use std::{env, fs, path::PathBuf};

fn main() {
    // The web page is embedded as a folder, in which cargo would not notice a new file.
    println!("cargo::rerun-if-changed=web");
    compile_shim();
    if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        configure_windows_binary();
    }
}

fn compile_shim() {
    let files = [
        "src/worker/llama/shim.cpp",
        "src/worker/llama/drafter.cpp",
        "src/worker/llama/hook/hook.cpp",
        "src/worker/llama/hook/positions.cpp",
    ];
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
    if is_msvc() {
        build.flags(["-EHsc", "-utf-8"]);
    }
    build.compile("snapserve_shim");
}

fn configure_windows_binary() {
    // The default manifest makes UTF-8 the code page and allows long paths. Genie and parts of llama.cpp
    // open files by narrow strings, and would not find one with an accent in its path.
    embed_manifest::embed_manifest(embed_manifest::new_manifest("snapserve"))
        .expect("the manifest is written");
    if is_msvc() {
        // Engines compute on the main thread, which would have 1 MiB where Linux gives 8.
        println!("cargo::rustc-link-arg-bins=/STACK:8388608");
    }
}

fn is_msvc() -> bool {
    env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|name| name == "msvc")
}

/// The sys crate exports neither the `common` headers nor their place, but CMake's cache names it.
fn llama_source() -> PathBuf {
    let root = PathBuf::from(env::var_os("DEP_LLAMA_ROOT").expect("llama-cpp-sys-2 exports its root"));
    let cache = fs::read_to_string(root.join("build/CMakeCache.txt")).expect("CMake has built llama.cpp");
    let home = cache.lines().find_map(|line| line.strip_prefix("CMAKE_HOME_DIRECTORY:INTERNAL="));
    home.expect("CMake's cache names the source tree").into()
}

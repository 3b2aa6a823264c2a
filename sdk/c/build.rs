//! Keeps the C functions of other crates out of the library's exports.

fn main() {
    // llguidance has a C interface of its own, which could take the place of the copy in a caller's program.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux" || system == "android") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,--exclude-libs,ALL");
    }
}

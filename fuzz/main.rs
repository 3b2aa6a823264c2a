//! Gives libFuzzer the target that `SNAPSERVE_FUZZ_TARGET` names. `fuzz/run` builds and starts it.

#![no_main]

use std::sync::LazyLock;

use snapserve::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("SNAPSERVE_FUZZ_TARGET").expect("fuzz/run sets it");
    TARGETS.iter().find(|(name, _)| *name == wanted).expect("a target has this name").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    TARGET(bytes);
});

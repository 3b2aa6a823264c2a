//! Compares the instruction sets that ggml was compiled for with those of this CPU.

use std::ffi::c_int;

type Compiled = unsafe extern "C" fn() -> c_int;

/// The features that this CPU has, that ggml would use, and that this binary was built without.
pub(crate) fn unused() -> Vec<&'static str> {
    unused_of(&features())
}

fn unused_of(features: &[(&'static str, bool, Compiled)]) -> Vec<&'static str> {
    // SAFETY: each of these functions returns a constant.
    let lacking = features.iter().filter(|(_, detected, compiled)| *detected && unsafe { compiled() } == 0);
    lacking.map(|(name, ..)| *name).collect()
}

#[cfg(all(not(feature = "dynamic"), target_arch = "x86_64"))]
fn features() -> Vec<(&'static str, bool, Compiled)> {
    use std::arch::is_x86_feature_detected as detected;

    use llama_cpp_sys_2 as sys;
    vec![
        ("avx", detected!("avx"), sys::ggml_cpu_has_avx),
        ("avx2", detected!("avx2"), sys::ggml_cpu_has_avx2),
        ("fma", detected!("fma"), sys::ggml_cpu_has_fma),
        ("f16c", detected!("f16c"), sys::ggml_cpu_has_f16c),
        ("avx-vnni", detected!("avxvnni"), sys::ggml_cpu_has_avx_vnni),
        ("avx512", detected!("avx512f"), sys::ggml_cpu_has_avx512),
        ("avx512-vnni", detected!("avx512vnni"), sys::ggml_cpu_has_avx512_vnni),
        ("avx512-bf16", detected!("avx512bf16"), sys::ggml_cpu_has_avx512_bf16),
    ]
}

#[cfg(all(not(feature = "dynamic"), target_arch = "aarch64"))]
fn features() -> Vec<(&'static str, bool, Compiled)> {
    use std::arch::is_aarch64_feature_detected as detected;

    use llama_cpp_sys_2 as sys;
    vec![
        ("dotprod", detected!("dotprod"), sys::ggml_cpu_has_dotprod),
        ("i8mm", detected!("i8mm"), sys::ggml_cpu_has_matmul_int8),
        ("fp16", detected!("fp16"), sys::ggml_cpu_has_fp16_va),
    ]
}

/// The dynamic build picks its code when it runs.
#[cfg(any(feature = "dynamic", not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn features() -> Vec<(&'static str, bool, Compiled)> {
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_feature_that_is_present_and_not_compiled_is_reported() {
        extern "C" fn yes() -> c_int {
            1
        }
        extern "C" fn no() -> c_int {
            0
        }
        assert_eq!(
            unused_of(&[("used", true, yes), ("unused", true, no), ("absent", false, no)]),
            ["unused"]
        );
    }

    /// The flags that are given to the Rust compiler must reach llama.cpp's build too.
    #[test]
    fn ggml_is_built_with_every_feature_that_this_crate_is_built_with() {
        let ours = [
            ("avx", cfg!(target_feature = "avx")),
            ("avx2", cfg!(target_feature = "avx2")),
            ("fma", cfg!(target_feature = "fma")),
            ("f16c", cfg!(target_feature = "f16c")),
            ("avx-vnni", cfg!(target_feature = "avxvnni")),
            ("avx512", cfg!(target_feature = "avx512f")),
            ("avx512-vnni", cfg!(target_feature = "avx512vnni")),
            ("avx512-bf16", cfg!(target_feature = "avx512bf16")),
            ("dotprod", cfg!(target_feature = "dotprod")),
            ("i8mm", cfg!(target_feature = "i8mm")),
            ("fp16", cfg!(target_feature = "fp16")),
        ];
        for name in unused() {
            assert!(ours.contains(&(name, false)), "ggml was built without {name}");
        }
    }
}

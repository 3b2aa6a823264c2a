//! Compares the instruction sets that ggml was compiled for with those of this CPU.

use std::ffi::{CStr, c_int};

use llama_cpp_sys_2 as sys;

use super::{LlamaError, cpu, init::init};

type Compiled = unsafe extern "C" fn() -> c_int;

/// The features that this CPU has, that ggml would use, and that this binary was built without.
pub(crate) fn unused() -> Vec<&'static str> {
    differing(&features(), true)
}

/// The features that this binary was built for, and that this CPU lacks.
pub(crate) fn missing() -> Vec<&'static str> {
    differing(&features(), false)
}

/// ggml's names for the features of the CPU code that it has loaded.
pub(crate) fn in_use() -> Result<Vec<String>, LlamaError> {
    type List = unsafe extern "C" fn(sys::ggml_backend_reg_t) -> *const sys::ggml_backend_feature;
    init()?;
    // SAFETY: the CPU's backend is loaded, and that is the type in ggml-backend.h. The list ends in a
    // null name, and its names are C strings.
    unsafe {
        let list: List = cpu::function(cpu::registry(), c"ggml_backend_get_features")?;
        let features = list(cpu::registry());
        let names = (0..).map(|index| (*features.add(index)).name).take_while(|name| !name.is_null());
        Ok(names.map(|name| CStr::from_ptr(name).to_string_lossy().into_owned()).collect())
    }
}

/// The features in which the CPU and the binary differ, and which the CPU has or lacks, as is asked.
fn differing(features: &[(&'static str, bool, Compiled)], is_present: bool) -> Vec<&'static str> {
    // SAFETY: each of these functions returns a constant.
    let differ = features.iter().filter(|(_, detected, compiled)| *detected != (unsafe { compiled() } != 0));
    differ.filter(|(_, detected, _)| *detected == is_present).map(|(name, ..)| *name).collect()
}

#[cfg(all(not(feature = "dynamic"), target_arch = "x86_64"))]
fn features() -> Vec<(&'static str, bool, Compiled)> {
    use std::arch::is_x86_feature_detected as detected;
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
    vec![
        ("dotprod", detected!("dotprod"), sys::ggml_cpu_has_dotprod),
        // Rust cannot detect these two on Windows.
        #[cfg(not(windows))]
        ("i8mm", detected!("i8mm"), sys::ggml_cpu_has_matmul_int8),
        #[cfg(not(windows))]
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
    fn only_a_feature_in_which_the_cpu_and_the_binary_differ_is_reported() {
        extern "C" fn yes() -> c_int {
            1
        }
        extern "C" fn no() -> c_int {
            0
        }
        let features: [(_, _, Compiled); 4] =
            [("used", true, yes), ("unused", true, no), ("absent", false, no), ("missing", false, yes)];
        assert_eq!(differing(&features, true), ["unused"]);
        assert_eq!(differing(&features, false), ["missing"]);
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

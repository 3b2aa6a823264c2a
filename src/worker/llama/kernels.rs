//! Chooses which of our kernels take the place of ggml's.

use std::ffi::CStr;

use llama_cpp_sys_2 as sys;
use snapserve_kernels::{Isa, Kernel, Quant};

use super::{
    LlamaError, cpu,
    hook::{self, Selection},
    init::init,
};
use crate::shared::device::KernelChoice;

/// Selects the kernels for every model that this process loads from now on. Gives their names.
pub(crate) fn choose_kernels(choice: &KernelChoice) -> Result<Vec<String>, LlamaError> {
    init()?;
    if !hook::is_installed() {
        return Ok(Vec::new());
    }
    let Some(selection) = selection(choice, has_amx()?) else { return Ok(Vec::new()) };
    let names = selection.kernels.iter().map(|kernel| format!("{kernel} {}", selection.isa.name())).collect();
    hook::select_kernels(Some(selection));
    Ok(names)
}

fn selection(choice: &KernelChoice, has_amx: bool) -> Option<Selection> {
    let mut available = Isa::available().into_iter();
    match choice {
        KernelChoice::Off => None,
        KernelChoice::Forced(name) => available.find(|isa| isa.name() == name).map(Selection::all),
        KernelChoice::Auto => {
            let mut selection = Selection::all(available.next()?);
            selection.kernels.retain(|&kernel| !(has_amx && is_covered_by_amx(kernel)));
            Some(selection)
        }
    }
}

fn is_covered_by_amx(kernel: Kernel) -> bool {
    matches!(
        kernel,
        Kernel::Matmul(
            Quant::Q4_0 | Quant::Q4_1 | Quant::Q8_0 | Quant::Q4K | Quant::Q5K | Quant::Q6K | Quant::Iq4Xs
        )
    )
}

/// ggml lists this buffer type only if it was built for Intel's matrix units and may use them.
fn has_amx() -> Result<bool, LlamaError> {
    init()?;
    // SAFETY: the CPU's backend is loaded, and a buffer type's name is a C string that lives for ever.
    unsafe {
        let is_amx = |kind| CStr::from_ptr(sys::ggml_backend_buft_name(kind)) == c"AMX";
        Ok(cpu::extra_buffer_types()?.into_iter().any(is_amx))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auto_takes_the_best_instruction_set_and_leaves_to_amx_what_it_covers_unless_one_is_named() {
        let best = Isa::available()[0];
        let chosen =
            |choice, has_amx| selection(&choice, has_amx).map(|selection| (selection.isa, selection.kernels));
        assert_eq!(chosen(KernelChoice::Auto, false), Some((best, Kernel::all(best))));
        assert_eq!(chosen(KernelChoice::Forced(best.name().into()), true), Some((best, Kernel::all(best))));
        assert_eq!(chosen(KernelChoice::Off, false), None);

        let (_, beside_amx) = chosen(KernelChoice::Auto, true).unwrap();
        assert!(
            beside_amx.contains(&Kernel::DecodeAttention)
                && !beside_amx.contains(&Kernel::Matmul(Quant::Q4_0))
        );
    }

    #[test]
    fn amx_is_found_only_on_a_cpu_that_has_it() {
        let flags = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        assert!(!has_amx().unwrap() || flags.is_empty() || flags.contains("amx_int8"));
    }
}

//! Chooses whether our kernels take the place of ggml's, and with which instruction set.

use snapserve_kernels::{Isa, Kernel};

use super::{LlamaError, hook, init::init};
use crate::shared::device::KernelChoice;

/// Selects the kernels for every model that this process loads from now on. Gives their names.
pub(crate) fn choose_kernels(choice: &KernelChoice) -> Result<Vec<String>, LlamaError> {
    init()?;
    let mut available = Isa::available().into_iter();
    let isa = match choice {
        KernelChoice::Off => None,
        KernelChoice::Forced(name) => available.find(|isa| isa.name() == name),
        KernelChoice::Auto => available.next(),
    };
    let Some(isa) = isa.filter(|_| hook::is_installed()) else { return Ok(Vec::new()) };
    hook::select_kernels(Some(isa));
    Ok(Kernel::all(isa).iter().map(|kernel| format!("{kernel} {}", isa.name())).collect())
}

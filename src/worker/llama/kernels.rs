//! Chooses which of our kernels take the place of ggml's.

use snapserve_kernels::Isa;

use super::{
    LlamaError,
    hook::{self, Selection},
    init::init,
};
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
    let Some(selection) = isa.filter(|_| hook::is_installed()).map(Selection::all) else {
        return Ok(Vec::new());
    };
    let names = selection.kernels.iter().map(|kernel| format!("{kernel} {}", selection.isa.name())).collect();
    hook::select_kernels(Some(selection));
    Ok(names)
}

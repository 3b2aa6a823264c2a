//! The files of a LoRA adapter as PEFT saves it. They are stored as they are, because what they become
//! depends on the model that they are loaded over.

use std::path::Path;

pub(crate) const CONFIG: &str = "adapter_config.json";
/// This is the adapter's path.
pub(crate) const WEIGHTS: &str = "adapter_model.safetensors";
/// What follows the `:` in the id of one that was pulled.
pub(crate) const QUANT: &str = "LORA";

pub(crate) fn is_adapter(path: &Path) -> bool {
    path.ends_with(WEIGHTS)
}

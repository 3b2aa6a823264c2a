//! LoRA adapters, which a context adds to its model's weights as it computes.

use std::{marker::PhantomData, path::Path, ptr::NonNull};

use llama_cpp_sys_2 as sys;

use super::{Context, GgufModel, LlamaError, error::c_string, log};

/// Its model owns it, and frees it.
pub(crate) struct Adapter<'model> {
    raw: NonNull<sys::llama_adapter_lora>,
    model: PhantomData<&'model GgufModel>,
}

impl<'model> Adapter<'model> {
    /// Reads a GGUF adapter. Call it before another thread has the model, whose list of adapters it changes.
    pub(crate) fn load(model: &'model GgufModel, path: &Path) -> Result<Self, LlamaError> {
        let path = c_string(path)?;
        // SAFETY: the model and the path are alive, and llama.cpp checks the file against the model.
        let load = || NonNull::new(unsafe { sys::llama_adapter_lora_init(model.as_ptr(), path.as_ptr()) });
        let raw = log::explained(load)?;
        // SAFETY: the adapter is alive.
        if unsafe { sys::llama_adapter_get_alora_n_invocation_tokens(raw.as_ptr()) } > 0 {
            return Err(LlamaError("it is an activated LoRA, which is not supported".into()));
        }
        Ok(Self { raw, model: PhantomData })
    }
}

impl<'model> Context<'model> {
    /// Has later batches computed with these adapters of its model, at these scales. A change costs the next
    /// batch the time in which llama.cpp plans its memory again.
    pub(crate) fn set_adapters(&mut self, adapters: &[(&Adapter<'model>, f32)]) {
        let (mut raw, mut scales): (Vec<_>, Vec<_>) =
            adapters.iter().map(|(adapter, scale)| (adapter.raw.as_ptr(), *scale)).unzip();
        // SAFETY: both lists have that length, and the adapters live as long as the model.
        unsafe {
            sys::llama_set_adapters_lora(self.raw.as_ptr(), raw.as_mut_ptr(), raw.len(), scales.as_mut_ptr())
        };
    }
}

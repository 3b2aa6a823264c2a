//! The LoRA adapters that a decoder has loaded over its one copy of the weights.

use std::{fs, path::Path};

use sha2::{Digest, Sha256};

use crate::{
    shared::{
        ipc::EngineSpec,
        job::{AdapterMix, Scope},
        store::peft,
    },
    worker::{
        engine::error::EngineError,
        fetch,
        llama::{Adapter, Context, GgufModel},
    },
};

/// Each has the digest of its GGUF file.
pub(super) struct Adapters<'model>(Vec<(Adapter<'model>, [u8; 32])>);

impl<'model> Adapters<'model> {
    pub(super) fn load(model: &'model GgufModel, spec: &EngineSpec) -> Result<Self, EngineError> {
        let load_gguf =
            |path: &Path| anyhow::Ok((Adapter::load(model, path)?, Sha256::digest(fs::read(path)?).into()));
        let load = |path: &Path| {
            if !peft::is_adapter(path) {
                return load_gguf(path);
            }
            let converted = tempfile::NamedTempFile::new()?.into_temp_path();
            fetch::write_adapter(path, &spec.path, &converted)?;
            load_gguf(&converted)
        };
        let named =
            |path: &_| load(path).map_err(|cause| EngineError::Adapter { path: Path::to_owned(path), cause });
        spec.adapters.iter().map(|path| named(path)).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn apply(&self, mix: &AdapterMix, context: &mut Context<'model>) {
        context.set_adapters(&Vec::from_iter(
            mix.parts().iter().map(|&(index, scale)| (&self.0[index].0, scale)),
        ));
    }

    /// It depends on the adapters' content, so an adapter that was trained further finds nothing on disk.
    pub(super) fn scope(&self, mix: &AdapterMix, outer: Scope) -> Scope {
        let within = |scope: Scope, &(index, scale): &(usize, f32)| {
            scope.within(&self.0[index].1).within(&scale.to_le_bytes())
        };
        mix.parts().iter().fold(outer, within)
    }
}

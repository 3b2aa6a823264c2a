//! Converts a safetensors checkpoint to a quantised GGUF file.
//!
//! The tensors stream into an unquantised GGUF, which llama.cpp's quantiser reads in slabs. So the
//! result is that of the reference converter followed by `llama-quantize`, in little memory.

mod bpe;
mod checkpoint;
mod config;
mod gguf;
mod granite;
mod llama;
mod rope;
mod sentencepiece;
mod vocabulary;
mod weights;

use std::{fs, path::Path};

pub(super) use self::checkpoint::Checkpoint;
use self::{
    config::ModelConfig,
    gguf::{Metadata, Value},
    weights::{Rows, Weights},
};
use super::{StoreError, download::progress_bar, error::At, variant::PREFERRED};
use crate::llama::{FileType, Model};

/// What sets one architecture apart.
struct Architecture {
    /// GGUF's name for it.
    name: &'static str,
    /// Keys that follow `<name>.`, beyond those of every transformer.
    parameters: Metadata,
    /// The GGUF tensors that a checkpoint's tensor becomes; `None` for one that is not known.
    place: fn(&ModelConfig, &str) -> Option<Placements>,
}

type Placements = Vec<(String, Rows)>;

/// A conversion that is known to be possible, from the checkpoint's small files alone.
pub(super) struct Import {
    config: ModelConfig,
    architecture: Architecture,
    rope: rope::Rope,
    vocabulary: Metadata,
    quant: String,
    file_type: FileType,
}

impl Import {
    pub(super) fn plan(checkpoint: &Checkpoint, quant: Option<&str>) -> Result<Self, StoreError> {
        let describe = match config::class(checkpoint)?.as_str() {
            "LlamaForCausalLM" | "LLaMAForCausalLM" => llama::describe,
            "GraniteForCausalLM" | "GraniteMoeHybridForCausalLM" => granite::describe,
            other => {
                return Err(cannot_import(format!(
                    "the architecture `{other}`; only Llama and dense Granite can"
                )));
            }
        };
        let config = ModelConfig::read(checkpoint)?;
        let quant = quant.unwrap_or(PREFERRED[0]);
        Ok(Self {
            architecture: describe(&config)?,
            rope: rope::Rope::of(&config)?,
            file_type: FileType::named(quant).ok_or_else(|| StoreError::NoSuchQuant {
                place: "the importer".into(),
                wanted: quant.into(),
                available: FileType::names().map(String::from).into(),
            })?,
            vocabulary: vocabulary::read(checkpoint, config.vocab_size, &config.rest)?,
            quant: quant.into(),
            config,
        })
    }

    pub(super) fn quant(&self) -> &str {
        &self.quant
    }

    /// Uses the folder of `output` for an unquantised copy as well.
    pub(super) fn write(&self, checkpoint: &Checkpoint, name: &str, output: &Path) -> Result<(), StoreError> {
        let mut tensors = Vec::from_iter(
            self.rope.factors.clone().map(|factors| gguf::Tensor::vector("rope_freqs.weight", factors)),
        );
        for file in checkpoint.weight_files()? {
            let weights = Weights::open(checkpoint.path(&file)?)?;
            for source in weights.names() {
                let placements = (self.architecture.place)(&self.config, &source);
                for (target, rows) in
                    placements.ok_or_else(|| cannot_import(format!("the tensor `{source}`")))?
                {
                    tensors.push(weights.tensor(&source, target, rows)?);
                }
            }
        }
        let unquantised = output.with_extension("unquantised");
        let bar = progress_bar("converting", tensors.iter().map(gguf::Tensor::bytes).sum());
        gguf::write(&unquantised, &self.metadata(name), tensors, &bar).at(&unquantised)?;
        bar.finish_and_clear();

        let not_a_model =
            |error| StoreError::CannotImport(format!("llama.cpp refuses the converted model: {error}"));
        // This finds missing tensors and wrong shapes now, and not at the first request.
        Model::describe(&unquantised).map_err(not_a_model)?;
        self.file_type.quantize(&unquantised, output).at(output)?;
        fs::remove_file(&unquantised).at(&unquantised)
    }

    fn metadata(&self, name: &str) -> Metadata {
        let architecture = self.architecture.name;
        let parameters = [&self.config.parameters(), &self.rope.parameters, &self.architecture.parameters]
            .map(Vec::clone)
            .concat();
        let general =
            [("general.architecture", architecture), ("general.type", "model"), ("general.name", name)];
        let general = general.into_iter().map(|(key, text)| (key.into(), Value::Text(text.into())));
        let parameters = parameters.into_iter().map(|(key, value)| (format!("{architecture}.{key}"), value));
        general.chain(parameters).chain(self.vocabulary.clone()).collect()
    }
}

/// Writes a GGUF file that has only the tokenizer and chat template in `dir`.
pub(super) fn write_vocabulary(
    dir: &Path,
    size: u32,
    ids: &serde_json::Value,
    output: &Path,
) -> Result<(), StoreError> {
    // llama.cpp wants an architecture, though it reads nothing of it for a vocabulary.
    let mut metadata = gguf::metadata([("general.architecture", Value::Text("llama".into()))]);
    metadata.extend(vocabulary::read(&Checkpoint::in_folder(dir), size, ids)?);
    gguf::write(output, &metadata, Vec::new(), &indicatif::ProgressBar::hidden()).at(output)
}

fn cannot_import(what: impl std::fmt::Display) -> StoreError {
    StoreError::CannotImport(format!("cannot import {what}"))
}

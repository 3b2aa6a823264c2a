//! Converts a safetensors checkpoint to a quantised GGUF file.
//!
//! The tensors stream into an unquantised GGUF, which llama.cpp's quantiser reads in slabs. So the
//! result is that of the reference converter followed by `llama-quantize`, in little memory.

mod adapter;
mod bert;
mod bpe;
mod checkpoint;
mod config;
mod conversion;
mod decoder;
mod error;
mod gemma;
mod gguf;
mod granite;
mod llama;
mod qwen;
mod rope;
mod sentencepiece;
mod smolvlm;
mod tokenizer;
mod unigram;
mod vocabulary;
mod weights;
mod wordpiece;

use std::{fs, path::Path};

pub(crate) use self::adapter::write_adapter;
pub(super) use self::checkpoint::{Checkpoint, GENERATION_CONFIG};
use self::{
    checkpoint::CONFIG,
    config::ModelConfig,
    conversion::Conversion,
    error::cannot_import,
    gguf::{Metadata, Value},
};
use super::{progress, room};
use crate::{
    shared::ipc::PullStage,
    shared::store::{
        Bundle, Defaults, StoreError, defaults,
        error::At,
        precision,
        variant::{self, base_name},
    },
    worker::llama::{FileType, Footprint, GgufModel},
};

/// A manifest records it, so that a later release knows which of its fixes a stored import lacks.
/// Version 1 read no `generation_config.json`, and took Q4_0 for a model of any size.
pub(super) const VERSION: u32 = 2;

/// A conversion that is known to be possible, from the checkpoint's small files alone.
pub(super) struct Import {
    model: Conversion,
    projector: Option<Conversion>,
    quant: String,
    file_type: FileType,
    defaults: Defaults,
    /// The bits of one weight in the checkpoint.
    source_bits: u64,
}

impl Import {
    pub(super) fn plan(checkpoint: &Checkpoint, quant: Option<&str>) -> Result<Self, StoreError> {
        let decoder = |describe: fn(&ModelConfig) -> Result<_, StoreError>| {
            let config = ModelConfig::read(checkpoint)?;
            let architecture = describe(&config)?;
            decoder::plan(checkpoint, config, architecture)
        };
        let (model, projector) = match config::class(checkpoint)?.as_str() {
            "LlamaForCausalLM" | "LLaMAForCausalLM" => (decoder(llama::describe)?, None),
            "GraniteForCausalLM" | "GraniteMoeForCausalLM" | "GraniteMoeHybridForCausalLM" => {
                (decoder(granite::describe)?, None)
            }
            "SmolLM3ForCausalLM" => (decoder(llama::describe_smollm3)?, None),
            "Qwen2ForCausalLM" | "Qwen3ForCausalLM" => (decoder(qwen::describe)?, None),
            "Gemma3ForCausalLM" | "Gemma3ForConditionalGeneration" => (gemma::plan(checkpoint)?, None),
            "BertModel"
            | "BertForSequenceClassification"
            | "XLMRobertaModel"
            | "XLMRobertaForSequenceClassification" => (bert::plan(checkpoint)?, None),
            "Idefics3ForConditionalGeneration" | "SmolVLMForConditionalGeneration" => {
                let (model, projector) = smolvlm::plan(checkpoint)?;
                (model, Some(projector))
            }
            other => {
                return Err(cannot_import(format!(
                    "the architecture `{other}`; only Llama, Qwen2, Qwen3, Gemma 3, SmolLM3, Granite, SmolVLM, BERT \
                     and XLM-RoBERTa can"
                )));
            }
        };
        let quant = quant.unwrap_or(model.usual_quant);
        let file_type = FileType::named(quant).ok_or_else(|| StoreError::NoSuchQuant {
            place: "the importer".into(),
            wanted: quant.into(),
            available: FileType::names().map(String::from).into(),
        })?;
        let config: serde_json::Value = checkpoint.required_json(CONFIG)?;
        let source_bits =
            if ["dtype", "torch_dtype"].iter().any(|key| config[key] == "float32") { 32 } else { 16 };
        Ok(Self {
            model,
            projector,
            quant: quant.into(),
            file_type,
            defaults: checkpoint.defaults()?,
            source_bits,
        })
    }

    pub(super) fn embeds(&self) -> bool {
        self.model.usual_quant == precision::FOR_EMBEDDINGS
    }

    pub(super) fn defaults(&self) -> Defaults {
        self.defaults.clone()
    }

    /// About how large the result is, for weights of so many bytes.
    pub(super) fn result_bytes(&self, weight_bytes: u64) -> u64 {
        (weight_bytes / self.source_bits).saturating_mul(variant::bits(&self.quant) + 1)
    }

    pub(super) fn quant(&self) -> &str {
        &self.quant
    }

    /// Gives the names of the files, the model's first. Uses `dir` for an unquantised copy as well.
    pub(super) fn write(
        &self,
        checkpoint: &Checkpoint,
        repository: &str,
        dir: &Path,
    ) -> Result<Vec<String>, StoreError> {
        let weight_bytes = checkpoint.weight_bytes()?;
        let result_bytes = self.result_bytes(weight_bytes);
        if !checkpoint.is_remote() {
            room::check(dir, weight_bytes.saturating_add(result_bytes))?;
        }
        let mut files = vec![format!("{}-{}.gguf", base_name(repository), self.quant)];
        let output = dir.join(&files[0]);
        let unquantised = dir.join("unquantised");
        self.model.write(
            checkpoint,
            ("model", repository),
            defaults_metadata(&self.defaults),
            &unquantised,
        )?;
        let not_a_model =
            |error| StoreError::CannotImport(format!("llama.cpp refuses the converted model: {error}"));
        // This finds missing tensors and wrong shapes now, and not at the first request.
        GgufModel::describe(&unquantised, false).map_err(not_a_model)?;
        if let Some(projector) = &self.projector {
            files.push(format!("mmproj-{}-{}.gguf", base_name(repository), projector.usual_quant));
            projector.write(checkpoint, ("mmproj", repository), Metadata::new(), &dir.join(&files[1]))?;
            Footprint::measure(&dir.join(&files[1]), u32::MAX, true).map_err(not_a_model)?;
        }

        // While there is room, a download is kept, so that an import that is interrupted need not repeat it.
        if room::check(dir, result_bytes).is_err() {
            checkpoint.delete_fetched();
        }
        let bar = progress::begin(PullStage::Quantising, 0);
        self.file_type.quantize(&unquantised, &output).at(&output)?;
        bar.finish_and_clear();
        fs::remove_file(&unquantised).at(&unquantised)?;
        Ok(files)
    }
}

/// With these keys, the file has its defaults wherever it is copied to, and in llama.cpp's own programs.
fn defaults_metadata(Defaults { sampling, end_tokens, .. }: &Defaults) -> Metadata {
    let settings = [
        ("temp", sampling.temperature.map(Value::F32)),
        ("top_k", sampling.top_k.map(|top_k| Value::I32(top_k.try_into().unwrap_or(i32::MAX)))),
        ("top_p", sampling.top_p.map(Value::F32)),
        ("min_p", sampling.min_p.map(Value::F32)),
        ("penalty_repeat", sampling.repetition_penalty.map(Value::F32)),
    ];
    let set = settings
        .into_iter()
        .filter_map(|(name, value)| Some((format!("{}{name}", defaults::SAMPLING), value?)));
    let mut metadata = Metadata::from_iter(set);
    if !end_tokens.is_empty() {
        metadata.push((
            defaults::END_TOKENS.into(),
            Value::Array(end_tokens.iter().copied().map(Value::I32).collect()),
        ));
    }
    metadata
}

/// Writes a GGUF file that has only a bundle's tokens and chat template. If the bundle has no template of
/// its own, `template` gives one.
pub(in crate::worker::fetch) fn write_vocabulary(
    bundle: &Bundle,
    template: impl FnOnce() -> Option<String>,
    output: &Path,
) -> Result<(), StoreError> {
    const TEMPLATE: &str = "tokenizer.chat_template";
    // llama.cpp wants an architecture, though it reads nothing of it for a vocabulary.
    let mut metadata = gguf::metadata([("general.architecture", Value::Text("llama".into()))]);
    let eos = bundle.end_tokens().first().copied();
    metadata.extend(vocabulary::of_bundle(
        &Checkpoint::in_folder(&bundle.dir),
        bundle.vocabulary_size(),
        bundle.bos(),
        eos,
    )?);
    if metadata.iter().all(|(key, _)| key != TEMPLATE) {
        metadata.extend(template().map(|template| (TEMPLATE.into(), Value::Text(template))));
    }
    gguf::write(output, &metadata, Vec::new(), &indicatif::ProgressBar::hidden()).at(output)
}

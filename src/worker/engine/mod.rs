//! Loads a model with the runtime that its file is for, and gives it one of two interfaces: a
//! [`Decoder`] generates text, and an [`Encoder`] embeds it.

mod calibration;
mod canary;
mod decoder;
mod device_lock;
mod encoder;
mod error;
#[cfg(test)]
pub(crate) mod fake;
mod fit;
mod llama_cpp;
mod loaded_engine;
mod model;
mod npu_power;
mod qairt;
mod startup;
mod tuning;
mod vocabulary;

pub(crate) use self::{
    decoder::{CacheEdit, Chunk, Decoder, DraftRequest, Encoded, Limits, Reuse, Slot},
    device_lock::DeviceLock,
    encoder::Encoder,
    error::EngineError,
    llama_cpp::{Positions, check_draft_model},
    loaded_engine::LoadedEngine,
    model::LoadedModel,
    startup::load,
    vocabulary::Vocabulary,
};

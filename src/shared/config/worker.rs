//! The settings that reach a worker.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::settings::Config;
use crate::shared::device::{CacheType, KernelChoice, PowerMode};

/// One model's settings, as its preparer and its engines are given them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkerSettings {
    /// The context that the user asked for.
    pub nctx: Option<usize>,
    pub parallel: usize,
    pub memory_budget: u64,
    /// A context that nobody asked for takes one such share of the memory that the weights leave.
    pub shares: u64,
    pub image_pixels: u32,
    /// Elsewhere, the encoder may have to do without flash attention.
    pub encodes_on_cpu: bool,
    pub cache_type: CacheType,
    pub kernels: KernelChoice,
    /// The memory that the user asked for, for sequences that have left the cells.
    pub cache_memory: Option<u64>,
    pub power_mode: Option<PowerMode>,
    pub sliding_window: bool,
    pub chat_template: Option<PathBuf>,
}

impl WorkerSettings {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            nctx: config.nctx,
            parallel: config.parallel,
            memory_budget: config.memory_budget(),
            shares: config.models.len().max(1) as u64 + 1,
            image_pixels: config.image_pixels as u32,
            encodes_on_cpu: config.encoder_compute().modules().is_empty(),
            cache_type: config.cache_type(),
            kernels: config.kernels(),
            cache_memory: config.cache_memory,
            power_mode: config.power_mode(),
            sliding_window: config.sliding_window,
            chat_template: config.chat_template.clone(),
        }
    }
}

//! Safe wrappers over the parts of llama.cpp that `llama-cpp-2` hides or lacks.
#![allow(unsafe_code)]

mod adapter;
mod cells;
mod context;
mod cpu;
pub(crate) mod cpu_features;
mod device;
mod drafter;
mod embeddings;
mod error;
mod ggml_pool;
mod grammar;
mod hook;
mod init;
mod kernels;
mod layout;
mod log;
mod model;
mod operation;
mod packed;
mod pause;
mod projector;
mod quantize;
mod sample_call;
mod sequences;
mod shim;
mod template;
mod thread_pool;
mod token_types;

pub(crate) use self::{
    adapter::Adapter,
    cells::Cells,
    context::{Context, ContextShape, DRAFT_BATCH, Logits, Row},
    device::{accelerators, set_power_mode},
    drafter::{Head, Ngrams, check_pair},
    embeddings::Embeddings,
    error::LlamaError,
    grammar::Grammar,
    hook::{computes_all_attention, select_kernels},
    init::version,
    kernels::choose_kernels,
    model::{GgufModel, Pooling},
    operation::Operation,
    pause::with_pauses,
    projector::{Footprint, Piece, Pieces, Projector},
    quantize::FileType,
    sequences::Mark,
    template::{Parsed, Parser, Rendered, Template},
    thread_pool::ThreadPool,
    token_types::TokenTypes,
};

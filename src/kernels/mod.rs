//! Our own CPU code for the two operations that take nearly all of a model's time. It knows ggml's
//! formats, and nothing else of ggml: `llama::hook` is the adaptor.
//!
//! Each kernel is written once, over the traits in `simd`, and compiled for every instruction set.
#![allow(unsafe_code)]

mod attention;
mod matmul;
pub(crate) mod sample;
mod simd;
mod team;

use std::fmt;

pub(crate) use self::{
    attention::{Attention, Grid},
    matmul::{Matmul, Packing, Quant},
    simd::Isa,
    team::{Shared, Team},
};

/// What can be selected, or left to ggml.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kernel {
    Matmul(Quant),
    DecodeAttention,
    PromptAttention,
}

impl Kernel {
    pub(crate) fn all(isa: Isa) -> Vec<Self> {
        let quants = Quant::ALL.into_iter().filter(|_| matmul::lanes(isa).is_some());
        quants.map(Self::Matmul).chain([Self::DecodeAttention, Self::PromptAttention]).collect()
    }

    /// The one for a batch of so many tokens.
    pub(crate) fn attention(tokens: usize) -> Self {
        if tokens < attention::SHORTEST_RUN { Self::DecodeAttention } else { Self::PromptAttention }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Matmul(Quant::Q4_0) => "matmul q4_0",
            Self::Matmul(Quant::Q5_0) => "matmul q5_0",
            Self::Matmul(Quant::Q8_0) => "matmul q8_0",
            Self::Matmul(Quant::Q4K) => "matmul q4_k",
            Self::Matmul(Quant::Q6K) => "matmul q6_k",
            Self::DecodeAttention => "attention decode",
            Self::PromptAttention => "attention prompt",
        })
    }
}

//! The kernels, and the names by which a program selects them.

mod attention;
mod matmul;

use std::fmt;

pub use self::{
    attention::Attention,
    matmul::{Matmul, Packing},
};
use crate::{formats::Quant, isa::Isa};

/// A kernel that a program can select, or leave to ggml.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kernel {
    Matmul(Quant),
    DecodeAttention,
    PromptAttention,
}

impl Kernel {
    /// Every kernel that this instruction set has.
    pub fn all(isa: Isa) -> Vec<Self> {
        let quants = Quant::ALL.into_iter().filter(|_| matmul::lanes(isa).is_some());
        quants.map(Self::Matmul).chain([Self::DecodeAttention, Self::PromptAttention]).collect()
    }

    /// The attention kernel for a batch of so many tokens.
    #[inline]
    pub fn attention(tokens: usize) -> Self {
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

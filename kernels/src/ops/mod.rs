//! The kernels, and the names by which a program selects them.

mod attention;
mod convolution;
mod delta_net;
mod matmul;
mod weighting;

use std::fmt;

pub use self::{
    attention::Attention,
    convolution::{Convolution, TAPS},
    delta_net::{DeltaInputs, DeltaNet},
    matmul::{Matmul, Packing},
    weighting::weigh_rows,
};
use crate::{formats::Quant, isa::Isa};

/// A kernel that a program can select, or leave to ggml.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kernel {
    Matmul(Quant),
    /// The matmul of a mixture's experts, in any [`Quant`], and the weighting of their results.
    Experts,
    DecodeAttention,
    PromptAttention,
    Convolution,
    DeltaNet,
}

impl Kernel {
    /// Every kernel that this instruction set has.
    pub fn all(isa: Isa) -> Vec<Self> {
        let matmuls = Quant::ALL.map(Self::Matmul).into_iter().chain([Self::Experts]);
        matmuls
            .filter(|_| matmul::lanes(isa).is_some())
            .chain([Self::DecodeAttention, Self::PromptAttention, Self::Convolution, Self::DeltaNet])
            .collect()
    }

    /// The attention kernel for a batch of so many tokens.
    #[inline]
    pub fn attention(tokens: usize) -> Self {
        if tokens < attention::SHORTEST_RUN { Self::DecodeAttention } else { Self::PromptAttention }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Matmul(quant) => write!(formatter, "matmul {}", quant.name()),
            Self::Experts => formatter.write_str("matmul experts"),
            Self::DecodeAttention => formatter.write_str("attention decode"),
            Self::PromptAttention => formatter.write_str("attention prompt"),
            Self::Convolution => formatter.write_str("convolution"),
            Self::DeltaNet => formatter.write_str("delta net"),
        }
    }
}

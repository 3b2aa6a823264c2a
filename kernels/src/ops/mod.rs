//! The kernels, and the names by which a program reports them.

mod attention;
mod convolution;
mod delta_net;
mod matmul;
mod rows;
mod shortlist;

use std::fmt;

pub use self::{
    attention::{Attention, Visibility},
    convolution::{Convolution, TAPS},
    delta_net::{DeltaInputs, DeltaNet},
    matmul::{Matmul, Packing},
    rows::RowOperation,
    shortlist::Shortlist,
};
use crate::{formats::Quant, isa::Isa};

/// A kernel, as a program names it to its users.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kernel {
    Matmul(Quant),
    /// The matmul of a mixture's experts, in any [`Quant`].
    Experts,
    DecodeAttention,
    PromptAttention,
    Convolution,
    DeltaNet,
    /// Every [`RowOperation`].
    Rows,
}

impl Kernel {
    /// Every kernel that this instruction set has.
    pub fn all(isa: Isa) -> Vec<Self> {
        let matmuls = Quant::ALL.into_iter().filter(|&quant| matmul::height(isa, quant).is_some());
        matmuls
            .map(Self::Matmul)
            .chain(matmul::height(isa, Quant::Q4_0).map(|_| Self::Experts))
            .chain([
                Self::DecodeAttention,
                Self::PromptAttention,
                Self::Convolution,
                Self::DeltaNet,
                Self::Rows,
            ])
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
            Self::Rows => formatter.write_str("rows"),
        }
    }
}

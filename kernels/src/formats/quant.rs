//! Names the formats of weights at run time.

use super::weights::{Format, Source};

/// A format of weights that the matmul takes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Quant {
    Q4_0,
    Q4_1,
    Q5_0,
    Q8_0,
    Q4K,
    Q5K,
    Q6K,
    Iq4Nl,
    Iq4Xs,
    Mxfp4,
    F16,
    Bf16,
}

/// Evaluates `$body` with `$format` as the [`Source`] of a [`Quant`].
macro_rules! with_format {
    ($quant:expr, $format:ident => $body:expr) => {
        with_format!($quant, $format => $body, Q4_0 Q4_1 Q5_0 Q8_0 Q4K Q5K Q6K Iq4Nl Iq4Xs Mxfp4 F16 Bf16)
    };
    ($quant:expr, $format:ident => $body:expr, $($name:ident)*) => {
        match $quant {$(
            $crate::formats::Quant::$name => {
                type $format = $crate::formats::weights::$name;
                $body
            }
        )*}
    };
}

pub(crate) use with_format;

impl Quant {
    pub const ALL: [Self; 12] = [
        Self::Q4_0,
        Self::Q4_1,
        Self::Q5_0,
        Self::Q8_0,
        Self::Q4K,
        Self::Q5K,
        Self::Q6K,
        Self::Iq4Nl,
        Self::Iq4Xs,
        Self::Mxfp4,
        Self::F16,
        Self::Bf16,
    ];

    /// ggml's name for it, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Q4_0 => "q4_0",
            Self::Q4_1 => "q4_1",
            Self::Q5_0 => "q5_0",
            Self::Q8_0 => "q8_0",
            Self::Q4K => "q4_k",
            Self::Q5K => "q5_k",
            Self::Q6K => "q6_k",
            Self::Iq4Nl => "iq4_nl",
            Self::Iq4Xs => "iq4_xs",
            Self::Mxfp4 => "mxfp4",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
        }
    }

    /// Whether its weights are 16-bit floats, which packing rounds.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16)
    }

    /// The weights in a block, and its bytes in ggml's layout and when packed.
    #[inline]
    pub(crate) fn block(self) -> (usize, usize, usize) {
        with_format!(self, F => (<F as Source>::Packed::WEIGHTS, F::SIZE, <F as Source>::Packed::BYTES))
    }

    pub(crate) fn random_weights(self, count: usize, random: &mut impl rand::Rng) -> Vec<u8> {
        let (weights, bytes, _) = self.block();
        let floats = with_format!(self, F => F::FLOATS);
        let mut blocks = vec![0; count / weights * bytes];
        random.fill_bytes(&mut blocks);
        for block in blocks.chunks_exact_mut(bytes) {
            // No scale gets an exponent above -8.
            match &mut block[floats.clone()] {
                [exponent] => *exponent = 119 - *exponent % 8,
                halves if self == Self::Bf16 => {
                    halves.iter_mut().skip(1).step_by(2).for_each(|high| *high = *high & 0x83 | 0x38)
                }
                halves => halves.iter_mut().skip(1).step_by(2).for_each(|high| *high &= 0x83 | 0x1c),
            }
        }
        blocks
    }
}

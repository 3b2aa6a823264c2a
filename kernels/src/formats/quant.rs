//! Names the formats of weights at run time.

use super::weights::Format;

/// A format of quantised weights that the matmul takes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Quant {
    Q4_0,
    Q5_0,
    Q8_0,
    Q4K,
    Q6K,
}

/// Evaluates `$body` with `$format` as the [`Format`] of a [`Quant`].
macro_rules! with_format {
    ($quant:expr, $format:ident => $body:expr) => {
        with_format!($quant, $format => $body, Q4_0 Q5_0 Q8_0 Q4K Q6K)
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
    pub const ALL: [Self; 5] = [Self::Q4_0, Self::Q5_0, Self::Q8_0, Self::Q4K, Self::Q6K];

    pub(crate) fn random_weights(self, count: usize, random: &mut impl rand::Rng) -> Vec<u8> {
        let (weights, bytes, halves) = with_format!(self, F => (F::WEIGHTS, F::BYTES, F::HALVES));
        let mut blocks = vec![0; count / weights * bytes];
        random.fill_bytes(&mut blocks);
        for block in blocks.chunks_exact_mut(bytes) {
            // Each scale gets an exponent of -8.
            for high in block[halves.clone()].iter_mut().skip(1).step_by(2) {
                *high &= 0x83 | 0x1c;
            }
        }
        blocks
    }
}

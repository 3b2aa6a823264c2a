//! How each of ggml's formats keeps a block of weights. Offsets are ggml's, unless a block is rearranged.

mod format;
mod k_quants;
mod linear;
mod tables;
mod unpacked;
mod wide;

pub(crate) use self::{
    format::{Blocks, Format, Source},
    k_quants::{Q4K, Q5K, Q6K},
    linear::{Q4_0, Q4_1, Q5_0, Q8_0},
    tables::{Iq4Nl, Iq4Xs, Mxfp4},
    unpacked::Unpacked,
    wide::{Bf16, F16, GREATEST_WIDE, greatest_size, store_wide},
};

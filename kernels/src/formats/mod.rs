//! ggml's formats for weights, and for cached keys and values.

pub(crate) mod cache;
mod quant;
pub(crate) mod weights;

pub(crate) use self::quant::with_format;
pub use self::{
    cache::{CacheType, Grid},
    quant::Quant,
};

//! Attention, in 32-bit floats. A cell's key and value are read once for all the heads that share them.
//!
//! There are two ways, for tokens on their own and for runs of them, and they round alike:
//!
//! - The product of a query and a key has four partial sums, of every fourth number. Those are added in pairs.
//! - Weights are relative to a power of two, so a change of that reference rounds nothing. The one exception
//!   is a weight that underflows, at 2^-126 of the greatest.
//! - Weights and weighted values are added one cell at a time, in the order of the cells' positions.
//!
//! So a token's result depends neither on its batch, nor on the threads, nor on where its cells lie.

mod operands;
mod single;
#[cfg(test)]
mod tests;
mod tiled;
mod visibility;

pub(super) use self::visibility::SHORTEST_RUN;
pub use self::{operands::Attention, visibility::Visibility};
use crate::{
    executor::{Executor, Shared},
    formats::{
        CacheType,
        cache::{self, Cache, STRIP},
    },
    isa::{Floats, Isa, MAX_LANES, with_floats},
};

impl Attention<'_> {
    /// Whether the kernel takes keys and values of these sizes.
    #[inline]
    pub fn covers(key_size: usize, value_size: usize) -> bool {
        let can_tile = |size: usize| size.is_multiple_of(if size < STRIP { MAX_LANES } else { 8 });
        can_tile(key_size) && can_tile(value_size)
    }

    /// Gives a value for each head, token after token. It is zero for a token that sees no cell.
    pub fn compute(&self, isa: Isa, executor: &Executor, output: &mut [f32]) {
        let output = Shared::new(output);
        with_floats!(isa, simd => match self.cache_type {
            CacheType::F16 => self.divide::<_, cache::F16>(simd, executor, output),
            CacheType::Q8_0 => self.divide::<_, cache::Q8_0>(simd, executor, output),
        });
    }

    /// A batch mixes prompts with other sequences' single tokens. Each kind goes its own way.
    fn divide<S: Floats, C: Cache>(&self, simd: S, executor: &Executor, output: Shared<f32>) {
        let mut runs = self.visibility.runs.clone();
        if suits_single_tokens(self.key_size, self.value_size) {
            single::attend::<S, C>(simd, self, executor, output);
        } else {
            runs.extend(self.visibility.singles.iter().map(|single| single.token..single.token + 1));
        }
        tiled::attend::<S, C>(simd, self, &runs, executor, output);
    }
}

fn suits_single_tokens(key_size: usize, value_size: usize) -> bool {
    key_size.is_multiple_of(MAX_LANES) && value_size >= STRIP
}

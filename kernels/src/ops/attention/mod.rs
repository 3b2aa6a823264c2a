//! Attention, in 32-bit floats. A cell's key and value are read once for all the heads that share them.

mod operands;
mod single;
#[cfg(test)]
mod tests;
mod tiled;
mod visibility;

pub use self::operands::Attention;
use self::visibility::VisibilityMask;
use crate::{
    executor::{Shared, Team},
    formats::{
        CacheType,
        cache::{self, Cache},
    },
    isa::{Floats, Isa, with_floats},
};

/// A shorter run of tokens would leave too many lanes empty to be tiled.
pub(super) const SHORTEST_RUN: usize = 8;

impl Attention<'_> {
    /// Whether the kernel takes keys or values of this size.
    #[inline]
    pub fn covers(head_size: usize) -> bool {
        head_size.is_multiple_of(cache::STRIP)
    }

    /// The bytes of [`Team::work`].
    #[inline]
    pub fn work(tokens: usize, heads: usize, value_size: usize, threads: usize) -> usize {
        Shared::room_for::<f32>(tokens.min(single::ROUND) * threads * single::partial_size(heads, value_size))
    }

    /// # Safety
    ///
    /// The whole team makes this call, each member once.
    pub unsafe fn compute(&self, isa: Isa, team: &Team) {
        with_floats!(isa, simd => match self.cache_type {
            CacheType::F16 => self.divide::<_, cache::F16>(simd, team),
            CacheType::Q8_0 => self.divide::<_, cache::Q8_0>(simd, team),
        });
    }

    /// A batch mixes prompts with other sequences' single tokens. Each kind goes its own way.
    fn divide<S: Floats, C: Cache>(&self, simd: S, team: &Team) {
        let mut runs = Vec::new();
        let mut singles = Vec::new();
        let mut start = 0;
        let visibility = simd.enter(
            #[inline(always)]
            || {
                let visibility = VisibilityMask::of(self);
                for end in 1..=self.tokens {
                    if end == self.tokens || !visibility.follows(end) {
                        if end - start >= SHORTEST_RUN + self.tail {
                            runs.push(start..end - self.tail);
                            start = end - self.tail;
                        }
                        singles.extend(start..end);
                        start = end;
                    }
                }
                visibility
            },
        );
        single::attend::<S, C>(simd, self, &visibility, &singles, team);
        tiled::attend::<S, C>(simd, self, &visibility, &runs, team);
    }
}

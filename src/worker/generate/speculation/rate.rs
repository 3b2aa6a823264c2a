//! How often a kind of guess is right.

/// A first belief counts for this many guesses.
const BELIEF: f32 = 4.0;
/// Each guess leaves this much weight to those before it.
const MEMORY: f32 = 0.97;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Rate {
    hits: f32,
    tries: f32,
}

impl Rate {
    pub(super) fn observe(&mut self, is_hit: bool) {
        self.hits = self.hits * MEMORY + f32::from(is_hit);
        self.tries = self.tries * MEMORY + 1.0;
    }

    /// The chance that the next is right, given the one that was believed at first.
    pub(super) fn chance(self, belief: f32) -> f32 {
        (self.hits + BELIEF * belief) / (self.tries + BELIEF)
    }
}

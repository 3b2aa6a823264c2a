//! Mirrors an engine's cache: which tokens each slot holds, and which slot a prompt should get.
//!
//! A slot keeps its tokens when its job ends, so that the conversation's next turn finds them.
//! Cells that two slots share are counted for both, so the count never falls short of the truth.

use crate::{
    engine::{CacheEdit, Limits, Reuse, Slot},
    protocol::{Token, is_stand_in, prefix},
};

#[derive(Debug, Default, Clone)]
struct Entry {
    tokens: Vec<Token>,
    /// The length of the last job's prompt. A prompt that repeats it continues that conversation.
    prompt_length: usize,
    busy: bool,
    released_at: u64,
}

#[derive(Debug)]
pub(super) struct Slots {
    entries: Vec<Entry>,
    limits: Limits,
    releases: u64,
    /// What the engine has yet to do to match the entries.
    edits: Vec<CacheEdit>,
}

impl Slots {
    pub(super) fn new(limits: Limits) -> Self {
        Self { entries: vec![Entry::default(); limits.slots], limits, releases: 0, edits: Vec::new() }
    }

    /// The number of tokens that the slot holds.
    pub(super) fn length(&self, slot: Slot) -> usize {
        self.entries[slot].tokens.len()
    }

    /// Takes an idle slot and leaves in it the longest cached prefix of `tokens`, short of the last
    /// token, whose logits are needed.
    pub(super) fn claim(&mut self, tokens: &[Token], prompt_length: usize, reuse: bool) -> Option<Slot> {
        let spare =
            self.idle().min_by_key(|&slot| (self.length(slot) > 0, self.entries[slot].released_at))?;
        let matches = (0..self.entries.len()).filter(|_| reuse).filter_map(|slot| self.find(slot, tokens));
        let (slot, length, from) = match matches.max_by_key(|found| (found.length, found.continues)) {
            Some(found) if found.continues || found.slot == spare => (found.slot, found.length, None),
            // Another conversation begins alike. It keeps its slot, and shares the cells.
            Some(found) => (spare, found.length, Some(found.slot)),
            None => (spare, 0, None),
        };
        self.truncate(slot, if from.is_some() { 0 } else { length });
        self.edits.extend(from.map(|from| CacheEdit::Share { from, to: slot, length }));
        self.entries[slot] =
            Entry { tokens: tokens[..length].to_vec(), prompt_length, busy: true, released_at: 0 };
        Some(slot)
    }

    fn find(&self, slot: Slot, tokens: &[Token]) -> Option<Match> {
        let entry = &self.entries[slot];
        let common = entry.tokens.iter().zip(tokens).take_while(|(held, wanted)| held == wanted).count();
        let mut length = common.min(tokens.len() - 1);
        // An encoder cannot go on from the middle of an image.
        if is_stand_in(tokens[length]) {
            length =
                tokens[..length].iter().rposition(|&token| !is_stand_in(token)).map_or(0, |text| text + 1);
        }
        let continues = !entry.busy && common >= entry.prompt_length.min(entry.tokens.len());
        let whole = length == entry.tokens.len();
        let usable = match self.limits.reuse {
            Reuse::AnyPrefix => true,
            Reuse::Whole => whole,
            Reuse::WholeBefore(token) => {
                whole && continues && matches!(tokens[length..], [next, _, ..] if next == token)
            }
        };
        (length > 0 && usable).then_some(Match { slot, length, continues })
    }

    /// Replaces all that a claimed slot holds. The engine is left to restore these tokens to it.
    pub(super) fn replace(&mut self, slot: Slot, tokens: &[Token]) {
        self.edits.retain(|edit| !matches!(edit, CacheEdit::Share { to, .. } if *to == slot));
        self.truncate(slot, 0);
        self.append(slot, tokens);
    }

    /// The digests of the prefixes that a prompt could reuse.
    pub(super) fn digests(&self) -> Vec<u64> {
        let of_slot = |entry: &Entry| {
            let mut digests = prefix::digests(&entry.tokens);
            if self.limits.reuse == Reuse::AnyPrefix { digests } else { Vec::from_iter(digests.pop()) }
        };
        self.entries.iter().flat_map(of_slot).collect()
    }

    pub(super) fn append(&mut self, slot: Slot, tokens: &[Token]) {
        self.entries[slot].tokens.extend(tokens);
    }

    pub(super) fn release(&mut self, slot: Slot, keep: bool) {
        self.releases += 1;
        self.entries[slot].busy = false;
        self.entries[slot].released_at = self.releases;
        if !keep {
            self.truncate(slot, 0);
        }
    }

    /// Cuts idle slots, the longest idle first, until all slots together fit the cells.
    pub(super) fn make_room(&mut self) {
        let held: usize = self.entries.iter().map(|entry| entry.tokens.len()).sum();
        let mut excess = held.saturating_sub(self.limits.cells);
        let mut idle: Vec<Slot> = self.idle().collect();
        idle.sort_by_key(|&slot| self.entries[slot].released_at);
        for slot in idle {
            if excess > 0 {
                let length = self.length(slot);
                let kept =
                    if self.limits.reuse == Reuse::AnyPrefix { length.saturating_sub(excess) } else { 0 };
                self.truncate(slot, kept);
                excess = excess.saturating_sub(length);
            }
        }
    }

    pub(super) fn take_edits(&mut self) -> Vec<CacheEdit> {
        // Sharing a whole slot may copy it, so room is made first. Its source is busy, and is not cut.
        if self.limits.reuse == Reuse::Whole {
            self.edits.sort_by_key(|edit| matches!(edit, CacheEdit::Share { .. }));
        }
        std::mem::take(&mut self.edits)
    }

    fn idle(&self) -> impl Iterator<Item = Slot> {
        (0..self.entries.len()).filter(|&slot| !self.entries[slot].busy)
    }

    fn truncate(&mut self, slot: Slot, length: usize) {
        if length < self.length(slot) {
            self.entries[slot].tokens.truncate(length);
            self.edits.push(CacheEdit::Truncate { slot, length });
        }
    }

    #[cfg(test)]
    pub(super) fn contents(&self) -> impl Iterator<Item = (&Vec<Token>, bool)> {
        self.entries.iter().map(|entry| (&entry.tokens, entry.busy))
    }
}

struct Match {
    slot: Slot,
    length: usize,
    /// Whether the prompt is the next turn, or a retry, of the idle conversation in this slot.
    continues: bool,
}

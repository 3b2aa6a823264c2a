//! Mirrors an engine's cache: which tokens each slot holds, and which slot a prompt should get.
//!
//! A slot keeps its tokens when its job ends, so that the conversation's next turn finds them.

use super::reuse::resumable;
use crate::{
    shared::job::{Prefix, Scope, Token},
    worker::engine::{CacheEdit, Limits, Reuse, Slot},
};

/// What is yet to be done for the engine to match the slots.
#[derive(Debug)]
pub(crate) enum Edit {
    Cache(CacheEdit),
    /// The slot is about to lose these tokens.
    Evict(Slot, Prefix),
    /// The slot is about to grow past a place that later prompts may part from.
    Checkpoint(Slot, Prefix),
}

#[derive(Debug, Default, Clone)]
struct Entry {
    prefix: Prefix,
    /// A number for each token's cell. Slots that share a cell have the same.
    cells: Vec<u64>,
    /// The length of the last job's prompt. A prompt that repeats it continues that conversation.
    prompt_length: usize,
    busy: bool,
    released_at: u64,
    /// A slot that is cut bit by bit is evicted once.
    is_evicted: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Match {
    slot: Slot,
    pub length: usize,
    /// Whether the prompt is the next turn, or a retry, of the idle conversation in this slot.
    continues: bool,
}

#[derive(Debug)]
pub(crate) struct Slots {
    entries: Vec<Entry>,
    limits: Limits,
    /// Numbers the cells and the releases.
    counter: u64,
    edits: Vec<Edit>,
}

impl Slots {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { entries: vec![Entry::default(); limits.slots], limits, counter: 0, edits: Vec::new() }
    }

    /// The number of tokens that the slot holds.
    pub(crate) fn length(&self, slot: Slot) -> usize {
        self.entries[slot].cells.len()
    }

    /// What each slot holds, in the slots' order.
    pub(crate) fn prefixes(&self) -> impl Iterator<Item = &Prefix> {
        self.entries.iter().map(|entry| &entry.prefix)
    }

    /// The longest prefix that a job with these tokens can go on from.
    pub(crate) fn find(&self, scope: Scope, tokens: &[Token]) -> Option<Match> {
        let try_slot = |(slot, entry): (Slot, &Entry)| {
            let common = entry.prefix.common(scope, tokens);
            let length = resumable(tokens, common);
            let continues = !entry.busy && common >= entry.prompt_length.min(entry.cells.len());
            let usable = self.limits.reuse == Reuse::AnyPrefix || length == entry.cells.len();
            (length > 0 && usable).then_some(Match { slot, length, continues })
        };
        self.entries
            .iter()
            .enumerate()
            .filter_map(try_slot)
            .max_by_key(|found| (found.length, found.continues))
    }

    /// The cells of the busy slots, and of one more if it were claimed with this match.
    pub(crate) fn busy_cells(&self, found: Option<Match>) -> usize {
        let busy = self.entries.iter().filter(|entry| entry.busy).map(|entry| &entry.cells[..]);
        match found {
            Some(Match { slot, length, .. }) if self.limits.reuse == Reuse::AnyPrefix => {
                distinct(busy.chain([&self.entries[slot].cells[..length]]))
            }
            _ => distinct(busy) + found.map_or(0, |found| found.length),
        }
    }

    /// Takes an idle slot, and leaves in it what was found.
    pub(crate) fn claim(&mut self, found: Option<Match>, scope: Scope, prompt_length: usize) -> Option<Slot> {
        let spare =
            self.idle().min_by_key(|&slot| (self.length(slot) > 0, self.entries[slot].released_at))?;
        let slot = found.filter(|found| found.continues).map_or(spare, |found| found.slot);
        if !found.is_some_and(|found| found.continues) {
            self.evict(slot);
        }
        self.truncate(slot, found.filter(|found| found.slot == slot).map_or(0, |found| found.length));
        if let Some(Match { slot: from, length, .. }) = found {
            let source = &mut self.entries[from].prefix;
            source.reused = source.reused.max(length);
            // Another conversation begins alike. It keeps its slot, and shares the cells.
            if from != slot {
                let tokens = source.tokens[..length].to_vec();
                self.append(slot, &tokens);
                if self.limits.reuse == Reuse::AnyPrefix {
                    self.entries[slot].cells = self.entries[from].cells[..length].to_vec();
                }
                self.edits.push(Edit::Cache(CacheEdit::Share { from, to: slot, length }));
            }
        }
        let entry = &mut self.entries[slot];
        entry.prefix.scope = scope;
        entry.prefix.reused = entry.cells.len();
        entry.prompt_length = prompt_length;
        entry.busy = true;
        entry.is_evicted = false;
        Some(slot)
    }

    /// Replaces all that a claimed slot holds. The engine is left to restore these tokens to it.
    pub(crate) fn replace(&mut self, slot: Slot, tokens: &[Token]) {
        self.edits.retain(|edit| !matches!(edit, Edit::Cache(CacheEdit::Share { to, .. }) if *to == slot));
        self.truncate(slot, 0);
        self.append(slot, tokens);
    }

    pub(crate) fn append(&mut self, slot: Slot, tokens: &[Token]) {
        let entry = &mut self.entries[slot];
        let first = self.counter;
        self.counter += tokens.len() as u64;
        entry.prefix.tokens.extend(tokens);
        entry.cells.extend(first..self.counter);
    }

    pub(crate) fn checkpoint(&mut self, slot: Slot) {
        self.edits.push(Edit::Checkpoint(slot, self.entries[slot].prefix.clone()));
    }

    pub(crate) fn truncate(&mut self, slot: Slot, length: usize) {
        self.cut(slot, length, CacheEdit::Truncate { slot, length });
    }

    pub(crate) fn undo(&mut self, slot: Slot, length: usize) {
        self.cut(slot, length, CacheEdit::Undo { slot, length });
    }

    pub(crate) fn release(&mut self, slot: Slot, keep: bool) {
        self.counter += 1;
        self.entries[slot].busy = false;
        self.entries[slot].released_at = self.counter;
        if !keep {
            self.truncate(slot, 0);
        }
    }

    /// Cuts idle slots, the longest idle first, until all slots and `extra` more tokens fit the cells.
    pub(crate) fn make_room(&mut self, extra: usize) {
        let mut idle: Vec<Slot> = self.idle().collect();
        idle.sort_by_key(|&slot| self.entries[slot].released_at);
        for slot in idle {
            let held = self.cells_without(None);
            let Some(excess @ 1..) = (held + extra).checked_sub(self.limits.cells) else { return };
            let own = held - self.cells_without(Some(slot));
            let is_enough = self.limits.reuse == Reuse::AnyPrefix && excess <= own;
            self.evict(slot);
            self.truncate(slot, if is_enough { self.length(slot) - excess } else { 0 });
        }
    }

    pub(crate) fn take_edits(&mut self) -> Vec<Edit> {
        // Sharing a whole slot may copy it, so room is made first. Its source is busy, and is not cut.
        if self.limits.reuse == Reuse::Whole {
            self.edits.sort_by_key(|edit| matches!(edit, Edit::Cache(CacheEdit::Share { .. })));
        }
        std::mem::take(&mut self.edits)
    }

    fn idle(&self) -> impl Iterator<Item = Slot> {
        (0..self.entries.len()).filter(|&slot| !self.entries[slot].busy)
    }

    fn cells_without(&self, left_out: Option<Slot>) -> usize {
        let others = self.entries.iter().enumerate().filter(|&(slot, _)| Some(slot) != left_out);
        distinct(others.map(|(_, entry)| &entry.cells[..]))
    }

    fn evict(&mut self, slot: Slot) {
        let entry = &mut self.entries[slot];
        if !entry.cells.is_empty() && !std::mem::replace(&mut entry.is_evicted, true) {
            self.edits.push(Edit::Evict(slot, entry.prefix.clone()));
        }
    }

    fn cut(&mut self, slot: Slot, length: usize, edit: CacheEdit) {
        let Entry { prefix, cells, .. } = &mut self.entries[slot];
        if length < cells.len() {
            cells.truncate(length);
            prefix.tokens.truncate(length);
            prefix.reused = prefix.reused.min(length);
            self.edits.push(Edit::Cache(edit));
        }
    }

    #[cfg(test)]
    pub(crate) fn is_idle(&self) -> bool {
        self.idle().count() == self.entries.len()
    }
}

/// Counts a shared cell once. Two slots can share only their beginnings.
fn distinct<'a>(slots: impl Iterator<Item = &'a [u64]>) -> usize {
    let slots = Vec::from_iter(slots);
    let shared = |one: &[u64], other: &[u64]| {
        // A slot's numbers rise, so each can be looked for in the other.
        one.partition_point(|cell| other.binary_search(cell).is_ok())
    };
    let own = |(index, cells): (usize, &&[u64])| {
        cells.len() - slots[..index].iter().map(|earlier| shared(cells, earlier)).max().unwrap_or(0)
    };
    slots.iter().enumerate().map(own).sum()
}

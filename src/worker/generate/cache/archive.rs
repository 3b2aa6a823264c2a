//! Saved sequences, in host memory and on disk. Only those that were reused go to disk.
//!
//! Room is made before a state is allocated, and a state counts until it has been written, so the
//! budget holds at every moment. Nothing that fails here costs more than a miss.
//!
//! The files of an earlier run are sealed, so their tokens are unknown. Each becomes an entry only
//! when a job brings them, and only as far as it does.

use std::{io, path::Path, sync::Arc};

use super::{
    reuse::{WORTH_KEEPING, resumable},
    segments,
    writer::{SavedFile, Writer},
};
use crate::{
    shared::{
        job::{Prefix, PrefixFolder, Scope, Tier, Token},
        store::SealedFile,
    },
    worker::engine::{CacheEdit, Decoder, EngineError, Reuse, Slot},
};

/// A copy must add one part in so many to what is kept already. So a conversation that grows is
/// copied, in all, only a few times over.
const LEAST_GROWTH: usize = 8;

#[derive(Debug, Clone)]
struct Entry {
    prefix: Prefix,
    /// The bytes of its state.
    size: usize,
    /// It cannot be evicted while the writer or a recall holds it too.
    state: Option<Arc<Vec<u8>>>,
    file: Option<SavedFile>,
}

impl Entry {
    fn is_held(&self) -> bool {
        self.state.as_ref().is_some_and(|state| Arc::strong_count(state) > 1)
    }

    fn is_in(&self, path: &Path) -> bool {
        self.file.as_ref().is_some_and(|file| file.path == path)
    }

    /// Gives the bytes that are freed. What is left is the file, which may lack the last few tokens.
    fn evict(&mut self) -> usize {
        if let Some(file) = &self.file {
            self.prefix.tokens.truncate(file.length);
            self.prefix.reused = self.prefix.reused.min(file.length);
        }
        self.state.take().map_or(0, |_| self.size)
    }
}

/// A saved sequence that has the first `length` tokens of a job.
#[derive(Debug)]
pub(crate) struct Recall {
    entry: Entry,
    pub length: usize,
}

impl Recall {
    /// The cells that it needs: it is restored whole, and then cut.
    pub(crate) fn cells(&self) -> usize {
        self.entry.prefix.tokens.len()
    }

    fn tier(&self) -> Tier {
        if self.entry.state.is_some() { Tier::Memory } else { Tier::Disk }
    }
}

pub(crate) struct Archive {
    /// The least recently used entry is first.
    entries: Vec<Entry>,
    /// The files that an earlier run left.
    sealed: Vec<SealedFile>,
    /// Whether the engine can go on from any prefix of a sequence.
    can_cut: bool,
    budget: usize,
    writer: Option<Writer>,
}

impl Archive {
    pub(crate) fn open(
        engine: &(impl Decoder + ?Sized),
        budget: u64,
        folder: Option<PrefixFolder>,
    ) -> io::Result<Self> {
        Ok(Self {
            entries: Vec::new(),
            sealed: folder.iter().flat_map(PrefixFolder::list).collect(),
            can_cut: engine.limits().reuse == Reuse::AnyPrefix,
            budget: budget.try_into().unwrap_or(usize::MAX),
            writer: folder
                .map(|folder| Writer::start(folder, engine.vocabulary().end_tokens()))
                .transpose()?,
        })
    }

    /// Makes entries of what a job's prompt opens of the sealed files, as far as that fits the budget.
    pub(crate) fn recognise(&mut self, scope: Scope, tokens: &[Token]) {
        for sealed in &self.sealed {
            let mut length = 0;
            let mut size = 0;
            for segment in sealed.opened_by(scope, tokens) {
                if size + segment.bytes > self.budget {
                    break;
                }
                length = segment.end;
                size += segment.bytes;
            }
            let is_known = |entry: &Entry| entry.is_in(&sealed.path) && entry.prefix.tokens.len() >= length;
            if length == 0 || self.entries.iter().any(is_known) || !sealed.path.exists() {
                continue;
            }
            self.entries.retain(|entry| !entry.is_in(&sealed.path));
            self.entries.push(Entry {
                prefix: Prefix { scope, tokens: tokens[..length].into(), reused: length },
                size,
                state: None,
                file: Some(SavedFile { path: sealed.path.clone(), length: sealed.length() }),
            });
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.budget > 0
    }

    pub(crate) fn prefixes(&self) -> impl Iterator<Item = &Prefix> {
        self.entries.iter().map(|entry| &entry.prefix)
    }

    /// The best entry for a job that has `held` of its tokens in the cells, if that is worth restoring.
    pub(crate) fn find(&self, scope: Scope, tokens: &[Token], held: usize) -> Option<Recall> {
        let limit = resumable(tokens, tokens.len());
        let usable = |entry| (entry, resumable(tokens, self.covers(entry, scope, &tokens[..limit])));
        let gains = |&(entry, length): &(&Entry, usize)| {
            length >= held + (WORTH_KEEPING / 2).max(entry.prefix.tokens.len() / (4 * LEAST_GROWTH))
        };
        let found = self.entries.iter().map(usable).filter(gains);
        let (entry, length) = found.max_by_key(|(entry, length)| (*length, entry.state.is_some()))?;
        Some(Recall { entry: entry.clone(), length })
    }

    /// Restores a sequence to an empty slot. After an error, empty the slot again.
    pub(crate) fn recall(
        &mut self,
        engine: &mut (impl Decoder + ?Sized),
        slot: Slot,
        recall: Recall,
    ) -> anyhow::Result<Tier> {
        let restored = self.restore(engine, slot, &recall).map(|()| recall.tier());
        if restored.is_err() {
            self.entries.retain(|entry| entry.prefix != recall.entry.prefix);
            if let Some(file) = recall.entry.file {
                self.remove(file);
            }
        }
        restored
    }

    fn restore(
        &mut self,
        engine: &mut (impl Decoder + ?Sized),
        slot: Slot,
        recall: &Recall,
    ) -> anyhow::Result<()> {
        let Recall { ref entry, length } = *recall;
        if entry.state.is_none() && !self.make_room(entry.size) {
            self.wait();
            self.make_room(entry.size);
        }
        let store = engine.sequence_store().ok_or(EngineError::CannotMove)?;
        match (&entry.state, &entry.file) {
            (Some(state), _) => store.restore(slot, state)?,
            (None, Some(file)) => {
                let state = PrefixFolder::read(&file.path, &entry.prefix, |states| {
                    segments::join(states, recall.cells())
                })?;
                store.restore(slot, &state)?;
            }
            (None, None) => unreachable!("an entry has a state or a file"),
        }
        if length < recall.cells() {
            engine.edit(CacheEdit::Truncate { slot, length })?;
        }
        Ok(())
    }

    /// Notes that a job found these tokens cached, in whichever tier.
    pub(crate) fn note_reuse(&mut self, scope: Scope, tokens: &[Token]) {
        let covered =
            self.entries.iter().map(|entry| (self.covers(entry, scope, tokens), entry.file.is_some()));
        let best = covered.enumerate().max_by_key(|&(_, rank)| rank);
        if let Some((index, (length @ WORTH_KEEPING.., _))) = best {
            let mut entry = self.entries.remove(index);
            entry.prefix.reused = entry.prefix.reused.max(length);
            if let (Some(writer), Some(file)) = (&self.writer, &entry.file) {
                writer.touch(file.path.clone());
            }
            self.entries.push(entry);
            self.write(true);
        }
    }

    /// Saves a slot, which holds this prefix, unless nearly all of that is kept already.
    pub(crate) fn keep(
        &mut self,
        engine: &mut (impl Decoder + ?Sized),
        slot: Slot,
        prefix: Prefix,
        needs_growth: bool,
    ) {
        if self.lacks(prefix.scope, &prefix.tokens, needs_growth, |_| true) {
            self.save(engine, slot, prefix);
        } else {
            self.note_reuse(prefix.scope, self.wanted(&prefix));
        }
        self.write(true);
    }

    /// Starts to write what was reused of these slots. If `is_last`, leaves nothing for later, and waits.
    pub(crate) fn flush<'a>(
        &mut self,
        engine: &mut (impl Decoder + ?Sized),
        slots: impl Iterator<Item = &'a Prefix>,
        is_last: bool,
    ) {
        if self.writer.is_none() {
            return;
        }
        self.write(!is_last);
        for (slot, prefix) in slots.enumerate() {
            if self.lacks(prefix.scope, self.wanted(prefix), !is_last, |entry| entry.file.is_some()) {
                if is_last {
                    self.wait();
                }
                self.save(engine, slot, prefix.clone());
                self.write(!is_last);
            }
        }
        if is_last {
            self.wait();
        }
    }

    fn save(&mut self, engine: &mut (impl Decoder + ?Sized), slot: Slot, prefix: Prefix) {
        if self.is_on()
            && let Some(store) = engine.sequence_store()
            && self.make_room(store.saved_size(slot))
            && let Ok(state) = store.save(slot)
        {
            self.entries.push(Entry { prefix, size: state.len(), state: Some(state.into()), file: None });
        }
    }

    /// Hands the writer every state that has something reused which the disk lacks.
    fn write(&mut self, needs_growth: bool) {
        // Any engine may remove a file for room, and a write may fail. Neither is tried again for nothing.
        for entry in self.entries.iter_mut().filter(|entry| !entry.is_held()) {
            if entry.file.take_if(|file| !file.path.exists()).is_some() {
                entry.prefix.reused = 0;
            }
        }
        for index in 0..self.entries.len() {
            let Entry { prefix, state: Some(state), file: None, .. } = &self.entries[index] else { continue };
            let is_due =
                self.lacks(prefix.scope, self.wanted(prefix), needs_growth, |entry| entry.file.is_some());
            if !is_due || self.writer.is_none() {
                continue;
            }
            let prefix = prefix.clone();
            let state = state.clone();
            if self.can_cut {
                self.remove_superseded(&prefix);
            }
            self.entries[index].file = self.writer.as_ref().map(|writer| writer.write(prefix, state));
        }
        self.drop_empty();
    }

    /// Removes each file of which this prefix has all that was reused, and nearly all the rest.
    fn remove_superseded(&mut self, prefix: &Prefix) {
        for index in 0..self.entries.len() {
            let Entry { prefix: earlier, file, .. } = &mut self.entries[index];
            let common = earlier.common(prefix.scope, &prefix.tokens);
            let is_superseded =
                |file: &mut SavedFile| common >= earlier.reused.max(file.length - file.length / LEAST_GROWTH);
            if let Some(file) = file.take_if(is_superseded) {
                self.remove(file);
            }
        }
    }

    fn remove(&mut self, file: SavedFile) {
        self.sealed.retain(|sealed| sealed.path != file.path);
        if let Some(writer) = &self.writer {
            writer.remove(file.path);
        }
    }

    fn wait(&self) {
        if let Some(writer) = &self.writer {
            writer.wait();
        }
    }

    /// Evicts states until `size` more bytes fit, and tells whether they do. If they cannot, it evicts nothing.
    fn make_room(&mut self, size: usize) -> bool {
        let resident = || self.entries.iter().filter(|entry| entry.state.is_some());
        let held: usize = resident().filter(|entry| entry.is_held()).map(|entry| entry.size).sum();
        if held.saturating_add(size) > self.budget {
            return false;
        }
        let mut total = size + resident().map(|entry| entry.size).sum::<usize>();
        for entry in self.entries.iter_mut().filter(|entry| !entry.is_held()) {
            if total > self.budget {
                total -= entry.evict();
            }
        }
        self.drop_empty();
        true
    }

    fn drop_empty(&mut self) {
        self.entries.retain(|entry| entry.state.is_some() || entry.file.is_some());
    }

    /// How many of the tokens an entry can give.
    fn covers(&self, entry: &Entry, scope: Scope, tokens: &[Token]) -> usize {
        let common = entry.prefix.common(scope, tokens);
        if self.can_cut || common == entry.prefix.tokens.len() { common } else { 0 }
    }

    /// Whether the entries that `count` fall short of these tokens by enough for another copy. With
    /// `needs_growth`, that is the share of them that [`LEAST_GROWTH`] gives.
    fn lacks(
        &self,
        scope: Scope,
        tokens: &[Token],
        needs_growth: bool,
        count: impl Fn(&Entry) -> bool,
    ) -> bool {
        let covered =
            self.entries.iter().filter(|entry| count(entry)).map(|entry| self.covers(entry, scope, tokens));
        let enough = WORTH_KEEPING.max(if needs_growth { tokens.len() / LEAST_GROWTH } else { 0 });
        tokens.len() - covered.max().unwrap_or(0) >= enough
    }

    /// The tokens that are to outlast the engine. A sequence that cannot be cut has all or none.
    fn wanted<'a>(&self, prefix: &'a Prefix) -> &'a [Token] {
        if self.can_cut || prefix.reused < WORTH_KEEPING {
            &prefix.tokens[..prefix.reused]
        } else {
            &prefix.tokens
        }
    }

    /// The bytes that it has in memory.
    pub(crate) fn resident(&self) -> usize {
        self.entries.iter().filter_map(|entry| entry.state.as_ref()).map(|state| state.len()).sum()
    }
}

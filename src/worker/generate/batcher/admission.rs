//! Which waiting jobs start, and with what cached.

use super::{
    Batcher,
    sequence::Sequence,
    step::{Step, Transfer},
};
use crate::{
    shared::job::{Stage, prefix},
    worker::{
        engine::Reuse,
        generate::cache::{Archive, Recall, resumable},
    },
};

/// A job waits for another's prefill if that saves it so many tokens. Fewer cost less than
/// the step, unless the other is to stop there anyway.
const WORTH_WAITING: usize = 8;

impl Batcher {
    pub(super) fn admit(&mut self, step: &mut Step, archive: &Archive) {
        let mut index = 0;
        // A restore may fail, so no later job may share its cells before it has succeeded.
        while step.restore.is_none()
            && step.recall.is_none()
            && let Some(next) = self.waiting.get(index)
        {
            let is_moved = matches!(next.stage, Stage::Decode(_));
            let may_reuse = next.uses_cache() && !is_moved;
            let last_span = next.spans.last().filter(|_| self.limits.encodes_from_start);
            let shortest = last_span.map_or(0, |span| span.tokens.end);
            let found = self.slots.find(next.scope, next.reusable());
            let found = found.filter(|found| next.uses_cache() && found.length >= shortest);
            let in_cells = found.map_or(0, |found| found.length);
            let recall = may_reuse.then(|| archive.find(next.scope, next.reusable(), in_cells)).flatten();
            let recall = recall.filter(|recall| recall.length >= shortest);
            let cached = recall.as_ref().map_or(in_cells, |recall| recall.length);
            if let Some((leader, length)) = self.leader(next, cached).filter(|_| may_reuse) {
                self.running[leader].1.stops.insert(length);
                index += 1;
                continue;
            }

            let shared = found.filter(|_| recall.is_none() && !is_moved);
            let own = next.reservation().max(recall.as_ref().map_or(0, Recall::cells));
            let growth = self.growth(Sequence::reservation) + own - shared.map_or(0, |shared| shared.length);
            if self.slots.busy_cells(shared) + growth > self.limits.cells {
                return;
            }
            let branch = self.branch(next, archive).filter(|_| may_reuse);
            let Some(slot) = self.slots.claim(found, next.scope, next.prompt_length) else { return };
            let mut sequence = self.waiting.remove(index).expect("it is there");
            let checkpoints = branch.map(|branch| sequence.checkpoints(&self.end_tokens, cached, branch));
            sequence.stops = checkpoints.unwrap_or_default();
            sequence.is_streaming = false;
            if let Stage::Decode(file) = sequence.stage {
                self.slots.replace(slot, &sequence.tokens[..sequence.prompt_length - 1]);
                step.restore = Some(Transfer { job: sequence.id, slot, file });
                sequence.stage = Stage::Whole;
            } else if let Some(recall) = recall {
                self.slots.replace(slot, &sequence.tokens[..recall.length]);
                step.recall = Some((sequence.id, slot, recall));
            }
            if may_reuse {
                step.reused.push((sequence.scope, sequence.tokens[..cached].to_vec()));
            }
            if !std::mem::replace(&mut sequence.started, true) {
                step.started.push((sequence.id, self.slots.length(slot)));
            }
            self.running.push((slot, sequence));
        }
    }

    /// The running job that is on its way to the longest prefix of this one, and that prefix's length.
    fn leader(&self, next: &Sequence, cached: usize) -> Option<(usize, usize)> {
        let on_its_way = |(index, (slot, running)): (usize, &(usize, Sequence))| {
            let common = prefix::common(&running.tokens[..running.prompt_length], next.reusable());
            let length = resumable(next.reusable(), common);
            let least = if running.stops.contains(&length) { 1 } else { WORTH_WAITING };
            let is_useful = running.uses_cache() && running.scope == next.scope && length >= cached + least;
            (is_useful && length > self.slots.length(*slot)).then_some((index, length))
        };
        let can_share = self.limits.slots > 1;
        self.running
            .iter()
            .enumerate()
            .filter(|_| can_share)
            .filter_map(on_its_way)
            .max_by_key(|leader| leader.1)
    }

    /// For an engine that needs checkpoints: how far the job goes along with any cached sequence.
    fn branch(&self, next: &Sequence, archive: &Archive) -> Option<usize> {
        let known = self.slots.prefixes().chain(archive.prefixes());
        let common = known.map(|known| known.common(next.scope, next.reusable()));
        (self.limits.reuse == Reuse::Whole && archive.is_on())
            .then(|| resumable(next.reusable(), common.max().unwrap_or(0)))
    }
}

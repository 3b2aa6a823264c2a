//! Speculative decoding: guesses the next few tokens of each stream, for one step to check.
//!
//! A drafted token is accepted only if the job's own sampler picks it from the model's logits. So
//! whatever is drafted, a reply has the tokens and the log-probabilities that it would have had.

mod lengths;
mod lookup;
mod lookup_drafter;
mod rate;
mod record;
mod recycling;

use std::{
    collections::{HashMap, VecDeque},
    time::Instant,
};

use self::{
    lengths::Offer, lookup::Replies, lookup_drafter::LookupDrafter, record::DraftModelRecord,
    recycling::Successors,
};
use super::batcher::Stream;
use crate::shared::{
    device::Costs,
    job::{GenerateJob, JobId, Token},
};
use crate::worker::engine::{Decoder, DraftRequest};

#[derive(Default)]
pub(super) struct Speculator {
    lookup_drafters: HashMap<JobId, LookupDrafter>,
    replies: Replies,
    successors: Successors,
    record: DraftModelRecord,
    /// The jobs that use the draft model, each with what is left of its last draft.
    model_drafts: HashMap<JobId, VecDeque<Token>>,
}

impl Speculator {
    /// A draft model that rests comes back only for new jobs: it would have to catch up with the others.
    pub(super) fn start(&mut self, id: JobId, job: &GenerateJob) {
        let Some(drafter) = LookupDrafter::new(job) else { return };
        if drafter.settings.sources.model.is_some() && !self.record.is_resting() {
            self.model_drafts.insert(id, VecDeque::new());
        }
        self.lookup_drafters.insert(id, drafter);
    }

    /// Scores the last drafts against a token that was sampled. It is called for every token.
    pub(super) fn observe(&mut self, id: JobId, token: Token) {
        self.lookup_drafters.entry(id).and_modify(|drafter| drafter.observe(token));
        let is_hit = self.model_drafts.get_mut(&id).and_then(|draft| {
            let is_hit = draft.pop_front()? == token;
            draft.retain(|_| is_hit);
            Some(is_hit)
        });
        self.record.observe_token(is_hit);
    }

    /// Takes in a job's row of logits, which follows a `drafted` token or else the job's last.
    pub(super) fn recycle(&mut self, id: JobId, drafted: Option<Token>, logits: &[f32]) {
        if let Some(drafter) = self.lookup_drafters.get(&id).filter(|drafter| drafter.settings.sources.auto)
            && let Some(token) = drafted.or(drafter.reply.last().copied())
        {
            self.successors.learn(drafter.scope, token, logits);
        }
    }

    pub(super) fn end(&mut self, id: JobId) {
        self.model_drafts.remove(&id);
        if let Some(LookupDrafter { scope, reply, .. }) = self.lookup_drafters.remove(&id) {
            self.replies.push(scope, reply);
        }
    }

    pub(super) fn uses_model(&self) -> bool {
        !self.model_drafts.is_empty()
    }

    /// The drafts that pay, of `room` tokens in all. `forced` gives the tokens that a job's rule leaves it.
    pub(super) fn draft(
        &mut self,
        engine: &mut (impl Decoder + ?Sized),
        (streams, room): (Vec<Stream>, usize),
        (mut costs, interruption): (Costs, f64),
        mut forced: impl FnMut(JobId) -> Vec<Token>,
        clock: impl Fn() -> Instant,
    ) -> Vec<(JobId, Vec<Token>)> {
        if room == 0 {
            return Vec::new();
        }
        if engine.limits().is_recurrent {
            if streams.len() > 1 {
                return Vec::new();
            }
            // What is right of a draft that goes wrong is evaluated twice.
            costs.token *= 1.5;
        }
        if self.record.dismiss(costs) {
            self.model_drafts.clear();
        }
        let (offers, from_model): (Vec<Offer>, Vec<bool>) =
            streams.iter().map(|stream| self.offer(stream, &mut forced)).unzip();
        let mut drafts = Vec::new();
        let mut asked = Vec::new();
        for ((stream, length), from_model) in
            streams.iter().zip(lengths::choose(&offers, costs, interruption, room)).zip(from_model)
        {
            match self.lookup_drafters.get(&stream.job).filter(|_| length > 0) {
                Some(drafter) if from_model => {
                    let Stream { job, slot, tokens, .. } = *stream;
                    let draft_p_min = drafter.settings.draft_p_min;
                    asked.push((job, DraftRequest { slot, tokens, count: length, draft_p_min }));
                }
                Some(drafter) => drafts.push((stream.job, drafter.draft(length))),
                None => {}
            }
        }
        drafts.extend(self.ask_model(engine, asked, clock));
        drafts
    }

    /// The better of the job's own guess and its draft model's, and whether that is the latter.
    fn offer(&mut self, stream: &Stream, forced: impl FnOnce(JobId) -> Vec<Token>) -> (Offer, bool) {
        let Some(drafter) = self.lookup_drafters.get_mut(&stream.job).filter(|_| stream.room > 0) else {
            return Default::default();
        };
        let shortest = drafter.settings.draft_min;
        let most = stream.room.min(drafter.settings.draft_tokens);
        let chances = drafter.guess(stream.tokens, forced(stream.job), &self.replies, &self.successors, most);
        let model = self.model_drafts.contains_key(&stream.job).then(|| self.record.offer(shortest, most));
        match model.filter(|model| model.chances.first() > chances.first()) {
            Some(model) => (model, true),
            None => (Offer { chances, cost: 0.0, shortest }, false),
        }
    }

    fn ask_model(
        &mut self,
        engine: &mut (impl Decoder + ?Sized),
        asked: Vec<(JobId, DraftRequest)>,
        clock: impl Fn() -> Instant,
    ) -> Vec<(JobId, Vec<Token>)> {
        let Some(drafter) = engine.drafter().filter(|_| !asked.is_empty()) else { return Vec::new() };
        let (jobs, requests): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
        let began = clock();
        let drafts =
            jobs.into_iter().zip(drafter.draft(&requests)).filter_map(|(job, draft)| Some((job, draft?)));
        let mut drafts = Vec::from_iter(drafts);
        let tokens: usize = drafts.iter().map(|(_, draft)| draft.len().max(1)).sum();
        let cost = (clock() - began).as_secs_f64() / tokens as f64;
        for (job, draft) in &drafts {
            self.record.observe_draft(cost);
            // It has taken its time even if it had nothing to say.
            if draft.is_empty() {
                self.record.observe_token(Some(false));
            }
            self.model_drafts.insert(*job, draft.clone().into());
        }
        drafts.retain(|(job, draft)| draft.len() >= self.lookup_drafters[job].settings.draft_min);
        drafts
    }
}

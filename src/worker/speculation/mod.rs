//! Speculative decoding: guesses the next few tokens of each stream, for one step to check.
//!
//! A drafted token is accepted only if the job's own sampler picks it from the model's logits. So
//! whatever is drafted, a reply has the tokens and the log-probabilities that it would have had.

mod guesser;
mod lengths;
mod lookup;
mod rate;
mod record;

use std::{
    collections::{HashMap, VecDeque},
    time::Instant,
};

use self::{guesser::Guesser, lengths::Offer, lookup::Replies, record::Record};
use super::{
    batcher::Stream,
    engine::{DraftRequest, Engine},
};
use crate::shared::{
    device::Costs,
    job::{GenerateJob, JobId, Token},
};

#[derive(Default)]
pub(super) struct Speculator {
    guessers: HashMap<JobId, Guesser>,
    replies: Replies,
    record: Record,
    /// The jobs that use the draft model, each with what is left of its last draft.
    modelled: HashMap<JobId, VecDeque<Token>>,
}

impl Speculator {
    /// A draft model that rests comes back only for new jobs: it would have to catch up with the others.
    pub(super) fn start(&mut self, id: JobId, job: &GenerateJob) {
        let Some(guesser) = Guesser::new(job) else { return };
        if guesser.settings.sources.model.is_some() && !self.record.is_resting() {
            self.modelled.insert(id, VecDeque::new());
        }
        self.guessers.insert(id, guesser);
    }

    /// For every token that is sampled.
    pub(super) fn observe(&mut self, id: JobId, token: Token) {
        self.guessers.entry(id).and_modify(|guesser| guesser.observe(token));
        let is_hit = self.modelled.get_mut(&id).and_then(|draft| {
            let is_hit = draft.pop_front()? == token;
            draft.retain(|_| is_hit);
            Some(is_hit)
        });
        self.record.observe_token(is_hit);
    }

    pub(super) fn end(&mut self, id: JobId) {
        self.modelled.remove(&id);
        if let Some(Guesser { scope, reply, .. }) = self.guessers.remove(&id) {
            self.replies.push(scope, reply);
        }
    }

    pub(super) fn uses_model(&self) -> bool {
        !self.modelled.is_empty()
    }

    /// The drafts that pay, of `room` tokens in all. `forced` gives the tokens that a job's rule leaves it.
    pub(super) fn draft(
        &mut self,
        engine: &mut (impl Engine + ?Sized),
        (streams, room): (Vec<Stream>, usize),
        mut costs: Costs,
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
            self.modelled.clear();
        }
        let (offers, from_model): (Vec<Offer>, Vec<bool>) =
            streams.iter().map(|stream| self.offer(stream, &mut forced)).unzip();
        let (mut drafts, mut asked) = (Vec::new(), Vec::new());
        for ((stream, length), from_model) in
            streams.iter().zip(lengths::choose(&offers, costs, room)).zip(from_model)
        {
            match self.guessers.get(&stream.job).filter(|_| length > 0) {
                Some(guesser) if from_model => {
                    let (Stream { job, slot, tokens, .. }, least_probability) =
                        (*stream, guesser.settings.draft_p_min);
                    asked.push((job, DraftRequest { slot, tokens, count: length, least_probability }));
                }
                Some(guesser) => drafts.push((stream.job, guesser.draft(length))),
                None => {}
            }
        }
        drafts.extend(self.ask_model(engine, asked, clock));
        drafts
    }

    /// The better of the job's own guess and its draft model's, and whether that is the latter.
    fn offer(&mut self, stream: &Stream, forced: impl FnOnce(JobId) -> Vec<Token>) -> (Offer, bool) {
        let Some(guesser) = self.guessers.get_mut(&stream.job).filter(|_| stream.room > 0) else {
            return Default::default();
        };
        let (shortest, most) = (guesser.settings.draft_min, stream.room.min(guesser.settings.draft_tokens));
        let chances = guesser.guess(stream.tokens, forced(stream.job), &self.replies, most);
        let model = self.modelled.contains_key(&stream.job).then(|| self.record.offer(shortest, most));
        match model.filter(|model| model.chances.first() > chances.first()) {
            Some(model) => (model, true),
            None => (Offer { chances, cost: 0.0, shortest }, false),
        }
    }

    fn ask_model(
        &mut self,
        engine: &mut (impl Engine + ?Sized),
        asked: Vec<(JobId, DraftRequest)>,
        clock: impl Fn() -> Instant,
    ) -> Vec<(JobId, Vec<Token>)> {
        if asked.is_empty() {
            return Vec::new();
        }
        let ((jobs, requests), began): ((Vec<_>, Vec<_>), _) = (asked.into_iter().unzip(), clock());
        let drafts =
            jobs.into_iter().zip(engine.draft(&requests)).filter_map(|(job, draft)| Some((job, draft?)));
        let mut drafts = Vec::from_iter(drafts);
        let tokens: usize = drafts.iter().map(|(_, draft)| draft.len().max(1)).sum();
        let cost = (clock() - began).as_secs_f64() / tokens as f64;
        for (job, draft) in &drafts {
            self.record.observe_draft(cost);
            // It has taken its time even if it had nothing to say.
            if draft.is_empty() {
                self.record.observe_token(Some(false));
            }
            self.modelled.insert(*job, draft.clone().into());
        }
        drafts.retain(|(job, draft)| draft.len() >= self.guessers[job].settings.draft_min);
        drafts
    }
}

//! One run of a cell: its requests at once, with the machine to themselves.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    host::{
        error::Error,
        registry::Plan,
        service::core::Service,
        supervisor::{Outcome, Placement, Progress, Submission, Ticket},
    },
    shared::{
        device::Meter,
        job::{Completion, FinishReason, GenerateJob, Part, rate},
    },
};

const METER_INTERVAL: Duration = Duration::from_millis(100);

/// With several requests, tokens and rates are those of all together.
#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct BenchRun {
    pub run_idx: usize,
    /// From the start of prefill to the first token; the mean of several requests.
    pub ttft_us: u64,
    /// In the encoder of images and sounds.
    pub media_us: u64,
    /// Until every request has its first token, less `media_us`.
    pub prompt_time_us: u64,
    /// From then to the last token.
    pub decode_time_us: u64,
    /// With no padding, and without those of `n_depth`.
    pub prompt_tokens: usize,
    pub gen_tokens: usize,
    pub prefill_tps: f64,
    /// The tokens after each request's first, over the decode time.
    pub decode_tps: f64,
    /// `length`, or `eos` where a reply may end.
    pub stop_reason: &'static str,
    /// Of a QAIRT bundle: the prompt, filled up to whole steps, as geniex-bench counts it.
    pub padded_prompt_tokens: Option<usize>,
    pub padded_prefill_tps: Option<f64>,
    pub draft_n: usize,
    pub draft_n_accepted: usize,
    /// The wait before it, for the machine to cool.
    pub cool_down_ms: u64,
    /// Of the hottest zone, afterwards.
    pub temperature_c: Option<f64>,
    pub throttled: bool,
    /// What measured the energy: `rapl` for the processor's packages, or `battery` for the whole machine.
    pub energy_sensor: Option<&'static str>,
    pub prefill_joules_per_token: Option<f64>,
    pub decode_joules_per_token: Option<f64>,
    #[serde(skip)]
    pub text: String,
}

impl BenchRun {
    pub(super) async fn measure(
        service: &Service,
        plan: &Plan,
        jobs: &[GenerateJob],
    ) -> Result<(Placement, Self), Error> {
        let _lease = service.supervisor.lease().await?;
        let before = service.sensors.heat().await;
        let mut meter = service.sensors.meter();
        sample(&mut meter);
        let began = Instant::now();
        let sampling = async {
            while meter.is_some() {
                tokio::time::sleep(METER_INTERVAL).await;
                sample(&mut meter);
            }
            std::future::pending().await
        };
        let (placement, outcomes, text) = tokio::select! {
            answered = answer(service, plan, jobs, began) => answered?,
            never = sampling => never,
        };
        sample(&mut meter);
        let after = service.sensors.heat().await;

        let (run, [prefill, decode]) = Self::of(&outcomes);
        let joules = |phase: Range<Duration>, tokens: usize| {
            let meter = meter.as_ref().filter(|_| tokens > 0)?;
            Some(meter.joules(began + phase.start, began + phase.end)? / tokens as f64)
        };
        let padded = plan.model.info.prefill_width.map(|width| run.prompt_tokens.next_multiple_of(width));
        let run = Self {
            padded_prompt_tokens: padded,
            padded_prefill_tps: padded
                .map(|padded| run.prefill_tps * padded as f64 / run.prompt_tokens as f64),
            temperature_c: after.hottest(),
            throttled: after.has_throttled_since(&before),
            energy_sensor: meter.as_ref().map(Meter::name),
            prefill_joules_per_token: joules(prefill, run.prompt_tokens),
            decode_joules_per_token: joules(decode, run.gen_tokens.saturating_sub(jobs.len())),
            text,
            ..run
        };
        Ok((placement, run))
    }

    /// Gives its two phases too, as times since the requests arrived.
    fn of(outcomes: &[Outcome]) -> (Self, [Range<Duration>; 2]) {
        let times = |time: fn(&Outcome) -> Duration| outcomes.iter().map(time);
        let total = |count: fn(&Completion) -> usize| outcomes.iter().map(|one| count(&one.completion)).sum();
        let start = times(|one| one.time_to_first_token.saturating_sub(one.completion.prefill)).min();
        let turn = times(|one| one.time_to_first_token).max();
        let end = times(|one| one.time_to_first_token + one.completion.decode).max();
        let [start, turn, end] = [start, turn, end].map(Option::unwrap_or_default);
        let first_token = times(|one| one.time_to_first_token).sum::<Duration>() / outcomes.len() as u32;
        let media: Duration = times(|one| one.completion.encoding).sum();
        let prefill = (turn - start).saturating_sub(media);
        let decode = end - turn;
        let run = Self {
            ttft_us: (first_token - start).as_micros() as u64,
            media_us: media.as_micros() as u64,
            prompt_time_us: prefill.as_micros() as u64,
            decode_time_us: decode.as_micros() as u64,
            prompt_tokens: total(Completion::prefilled_tokens),
            gen_tokens: total(|completion| completion.generated_tokens),
            prefill_tps: rate(total(Completion::prefilled_tokens), prefill),
            decode_tps: rate(total(Completion::decode_steps), decode),
            stop_reason: if outcomes[0].completion.reason == FinishReason::Length { "length" } else { "eos" },
            draft_n: total(|completion| completion.acceptance.drafted_tokens),
            draft_n_accepted: total(|completion| completion.acceptance.accepted_tokens),
            ..Self::default()
        };
        (run, [start..turn, turn..end])
    }
}

fn sample(meter: &mut Option<Meter>) {
    if let Some(meter) = meter {
        meter.sample(Instant::now());
    }
}

/// Runs the jobs on one route, under the caller's lease. Gives the first one's text too.
async fn answer(
    service: &Service,
    plan: &Plan,
    jobs: &[GenerateJob],
    arrived: Instant,
) -> Result<(Placement, Vec<Outcome>, String), Error> {
    let mut tickets: Vec<Ticket> = Vec::new();
    for job in jobs {
        // In a scope of its own, it cannot draft from what another run replied.
        let job = GenerateJob { scope: job.scope.within(&rand::random::<[u8; 16]>()), ..job.clone() };
        let beside = tickets.first().map(|first| first.id);
        let submission = Submission { is_streamed: true, beside, ..plan.submission(job, arrived) };
        tickets.push(service.supervisor.submit(submission).await?);
    }
    let mut outcomes = Vec::new();
    let mut text = String::new();
    for ticket in &mut tickets {
        loop {
            match ticket.next().await? {
                Progress::Part(Part::Content(piece)) if outcomes.is_empty() => text += &piece,
                Progress::Finished(outcome) => break outcomes.push(outcome),
                _ => {}
            }
        }
    }
    Ok((tickets[0].placement().clone(), outcomes, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_requests_prefill_until_the_last_first_token_and_decode_from_then() {
        let seconds = Duration::from_secs;
        let outcome = |first_token, decode| Outcome {
            completion: Completion {
                reason: FinishReason::Length,
                prompt_tokens: 110,
                cached_tokens: 10,
                generated_tokens: 11,
                reasoning_tokens: 0,
                acceptance: Default::default(),
                prefill: seconds(first_token - 7),
                encoding: seconds(1),
                decode: seconds(decode),
            },
            queue_time: seconds(7),
            time_to_first_token: seconds(first_token),
            move_time: None,
        };
        let (run, phases) = BenchRun::of(&[outcome(10, 8), outcome(13, 5)]);
        assert_eq!((run.ttft_us, run.prefill_tps, run.decode_tps), (4_500_000, 50.0, 4.0));
        assert_eq!(phases, [seconds(7)..seconds(13), seconds(13)..seconds(18)]);
    }
}

//! What is to be measured: a model, a device and a shape of request.

use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::BenchError;
use crate::{
    device::{Choice, Drafting},
    pool::{Plan, Pool, PoolError},
    protocol::{Answer, Attachment, Chat, Draft, Job, Message, Prompt, Purpose, Role, Runtime, Sampling},
};

/// The ranges of a cell's counts.
pub(crate) const MAX_RUNS: usize = 100;
pub(crate) const MAX_TOKENS: usize = u32::MAX as usize / 2;

#[derive(Debug, Clone)]
pub(crate) enum Input {
    /// So many tokens, drawn from the seed.
    Random(usize),
    /// No template is applied.
    Text(String),
    /// A user's message.
    Media(String, Vec<Attachment>),
}

/// No count is 0 but `warmup` and `depth`.
#[derive(Debug, Clone)]
pub(crate) struct Cell {
    pub id: String,
    pub model: String,
    /// As `compute` takes it.
    pub device: Option<String>,
    pub ngl: Option<i32>,
    pub threads: Option<usize>,
    /// With no type, there is no speculation.
    pub drafting: Drafting,
    pub input: Input,
    pub n_gen: usize,
    /// The random tokens that are in the context before the prompt.
    pub depth: usize,
    /// The requests in each run.
    pub concurrency: usize,
    pub warmup: usize,
    pub repetitions: usize,
    pub temperature: f32,
    pub seed: u64,
    /// The longest wait before a run for a hot machine to cool.
    pub cool_down: Duration,
    /// Whether a reply may end before `n_gen` tokens.
    pub may_end: bool,
}

impl Default for Cell {
    fn default() -> Self {
        Self {
            id: "cell".into(),
            model: String::new(),
            device: None,
            ngl: None,
            threads: None,
            drafting: Drafting::default(),
            input: Input::Random(512),
            n_gen: 128,
            depth: 0,
            concurrency: 1,
            warmup: 1,
            repetitions: 5,
            temperature: 0.0,
            seed: 42,
            cool_down: Duration::from_secs(60),
            may_end: false,
        }
    }
}

impl Cell {
    pub(crate) async fn plan(&self, pool: &Pool) -> Result<Plan, BenchError> {
        let compute = self.device.as_deref().filter(|device| !device.is_empty()).map(str::parse);
        // A draft model that is named asks for speculation. The server's own settings do not.
        let implied = self.drafting.model.as_ref().and_then(|_| "auto".parse().ok());
        let spec_type = Some(self.drafting.spec_type.clone().or(implied).unwrap_or_default());
        let choice = Choice {
            compute: compute.transpose().map_err(PoolError::Compute)?,
            ngl: self.ngl,
            threads: self.threads,
            drafting: Drafting { spec_type, ..self.drafting.clone() },
            ..Choice::default()
        };
        let plan = pool.plan(&self.model, choice).await?;
        let (info, is_bundle) = (&plan.model.info, plan.model.file.runtime() == Runtime::Qairt);
        let (param, complaint) = match self {
            _ if info.dimensions.is_some() => return Err(BenchError::Embeds),
            Self { concurrency, .. } if *concurrency > info.slots => {
                ("concurrency", format!("is {concurrency}, and the model runs {} at once", info.slots))
            }
            Self { threads: Some(_), .. } if is_bundle => ("n_threads", "is not for a QAIRT bundle".into()),
            Self { depth: 1.., .. } if is_bundle => ("n_depth", "is not for a QAIRT bundle".into()),
            Self { depth: 1.., concurrency: 2.., .. } => ("n_depth", "needs a concurrency of 1".into()),
            Self { depth: 1.., input: Input::Media(..), .. } => {
                ("n_depth", "is not for images or sounds".into())
            }
            _ => return Ok(plan),
        };
        Err(BenchError::Invalid { param, complaint })
    }

    /// The requests of one run.
    pub(crate) async fn jobs(&self, pool: &Pool, plan: &Plan) -> Result<Vec<Job>, BenchError> {
        let (length, given) = match &self.input {
            Input::Random(length) => (*length, Prompt::default()),
            Input::Text(text) => {
                prepare(pool, plan, Draft::Raw { param: "prompt".into(), text: text.clone() }).await?
            }
            Input::Media(text, attachments) => prepare(pool, plan, chat(text, attachments)).await?,
        };
        let needed = (self.depth + length + self.n_gen).saturating_mul(self.concurrency);
        if needed > plan.context {
            return Err(BenchError::TooLong { needed, context: plan.context });
        }
        let (info, mut random) = (&plan.model.info, Xoshiro256PlusPlus::seed_from_u64(self.seed));
        let job = |_| {
            let drawn = std::iter::repeat_with(|| random.random_range(0..info.vocabulary_size));
            let drawn = info.bos.into_iter().chain(drawn).take(self.depth + length - given.tokens.len());
            Job {
                sampling: Sampling {
                    temperature: self.temperature,
                    seed: Some(self.seed),
                    ..Sampling::default()
                },
                ignore_eos: !self.may_end,
                purpose: Purpose::Bench { depth: self.depth },
                media: given.media.clone(),
                speculation: plan.speculation.clone(),
                ..Job::new(drawn.chain(given.tokens.iter().copied()).collect(), self.n_gen)
            }
        };
        Ok((0..self.concurrency).map(job).collect())
    }
}

async fn prepare(pool: &Pool, plan: &Plan, draft: Draft) -> Result<(usize, Prompt), PoolError> {
    let prompt = pool.prepare(plan, vec![draft]).await?.remove(0);
    Ok((prompt.tokens.len(), prompt))
}

fn chat(text: &str, attachments: &[Attachment]) -> Draft {
    let mut message = Message::new(Role::User);
    attachments.iter().for_each(|attachment| message.attach(attachment.clone()));
    message.push_text(text);
    Draft::Chat(Box::new(Chat {
        messages: vec![message],
        tools: Vec::new(),
        parallel_calls: false,
        answer: Answer::Free,
        think: true,
        separate_reasoning: false,
        variables: "{}".into(),
    }))
}

//! Checks a cell against its model, and makes the jobs of one run.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::cell::{BenchInput, Cell};
use crate::{
    host::{
        error::{Error, RefusalKind, at_least_one},
        registry::{Benchmark, ModelChoice, Plan},
        service::core::Service,
    },
    shared::{
        device::Runtime,
        job::{Attachment, Chat, GenerateJob, Message, Prompt, PromptInput, Purpose, Role, Sampling},
    },
};

impl Service {
    pub(super) async fn plan_cell(&self, cell: &Cell) -> Result<Plan, Error> {
        at_least_one("n_gen", Some(cell.n_gen))?;
        at_least_one("concurrency", Some(cell.concurrency))?;
        at_least_one("repetitions", Some(cell.repetitions))?;
        at_least_one("n_threads", cell.threads)?;
        // A draft model that the cell names asks for speculation. The server's own settings do not.
        let mut speculation = cell.speculation.clone();
        let implied = if speculation.draft_model.is_some() { "auto" } else { "none" };
        speculation.spec_type.get_or_insert(implied.into());
        let choice = ModelChoice {
            id: Some(cell.model.clone()),
            compute: cell.device.clone(),
            ngl: cell.ngl,
            speculation,
            benchmark: Some(Benchmark { threads: cell.threads }),
            ..ModelChoice::default()
        };
        let plan = self.plan_text(&choice).await?;
        let slots = plan.model.info.slots;
        let is_bundle = plan.model.file.runtime() == Runtime::Qairt;
        let refuse = |param, complaint: &str| Err(RefusalKind::Invalid.of(param, complaint));
        match cell {
            Cell { concurrency, .. } if *concurrency > slots => {
                refuse("concurrency", &format!("is {concurrency}, and the model runs {slots} at once"))
            }
            Cell { input: BenchInput::Random(0), .. } => refuse("n_prompt", "must be at least 1"),
            Cell { threads: Some(_), .. } if is_bundle => refuse("n_threads", "is not for a QAIRT bundle"),
            Cell { depth: 1.., .. } if is_bundle => refuse("n_depth", "is not for a QAIRT bundle"),
            Cell { depth: 1.., concurrency: 2.., .. } => refuse("n_depth", "needs a concurrency of 1"),
            Cell { depth: 1.., input: BenchInput::Media(..), .. } => {
                refuse("n_depth", "is not for images or sounds")
            }
            _ => Ok(plan),
        }
    }

    /// The requests of one run.
    pub(super) async fn cell_jobs(&self, cell: &Cell, plan: &Plan) -> Result<Vec<GenerateJob>, Error> {
        let (random_tokens, given) = match &cell.input {
            BenchInput::Random(length) => (cell.depth.saturating_add(*length), Prompt::default()),
            BenchInput::Text(text) => {
                let input = PromptInput::Raw { param: "prompt".into(), text: text.clone() };
                (cell.depth, self.prepare_one(plan, input).await?)
            }
            BenchInput::Media(text, attachments) => {
                (cell.depth, self.prepare_one(plan, chat(text, attachments)).await?)
            }
        };
        let each = random_tokens.saturating_add(given.tokens.len()).saturating_add(cell.n_gen);
        let needed = each.saturating_mul(cell.concurrency);
        if needed > plan.context {
            let message = format!(
                "`n_prompt`, `n_gen` and `n_depth` come to {needed} tokens in a run, and the context is {}",
                plan.context
            );
            return Err(RefusalKind::ContextExceeded.worded("n_prompt", message));
        }
        let info = &plan.model.info;
        let mut random = Xoshiro256PlusPlus::seed_from_u64(cell.seed);
        let job = |_| {
            let drawn = std::iter::repeat_with(|| random.random_range(0..info.vocabulary_size));
            let drawn = info.bos.into_iter().chain(drawn).take(random_tokens);
            GenerateJob {
                sampling: Sampling {
                    temperature: cell.temperature,
                    seed: Some(cell.seed),
                    ..Sampling::default()
                },
                ignore_eos: !cell.may_end,
                purpose: Purpose::Bench { depth: cell.depth },
                media: given.media.clone(),
                speculation: plan.speculation.clone(),
                ..GenerateJob::new(drawn.chain(given.tokens.iter().copied()).collect(), cell.n_gen)
            }
        };
        Ok((0..cell.concurrency).map(job).collect())
    }
}

fn chat(text: &str, attachments: &[Attachment]) -> PromptInput {
    let mut message = Message::new(Role::User);
    for attachment in attachments {
        message.attach(attachment.clone());
    }
    message.push_text(text);
    PromptInput::Chat(Box::new(Chat {
        parallel_calls: false,
        separate_reasoning: false,
        ..Chat::new(vec![message])
    }))
}

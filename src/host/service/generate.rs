//! Turns a request for text into jobs.

use super::{core::Service, reply::Reply, request::GenerateRequest};
use crate::{
    host::{
        error::{Error, RefusalKind},
        registry::Plan,
        supervisor::Submission,
    },
    shared::job::{GenerateJob, OutputRequest, Prompt, PromptInput, ReplyFormat, Sampling, Speculation},
};

/// The most tokens in the reply to one request, with each alternative of `top_logprobs` as one more. With their
/// log-probabilities they are about 100 MB of JSON.
const REPLY_TOKENS: usize = 1 << 21;

impl Service {
    /// Prepares the prompts and queues a job for each choice. The choices of one prompt are neighbours.
    ///
    /// # Errors
    ///
    /// If the request is not valid or does not fit the context, the model cannot be opened, or the queue is full.
    pub async fn generate(&self, request: GenerateRequest) -> Result<Reply, Error> {
        let mut request = request.checked()?;
        let plan = self.plan_text(&request.model).await?;
        self.check_choices(request.n * request.inputs.len(), &plan)?;
        let dropped = request.fit_to_constraints();
        let inputs = std::mem::take(&mut request.inputs);
        for input in &inputs {
            plan.check_size(input)?;
        }
        let sampling = sampling(&request, &plan)?;
        let speculation = self.speculation(&plan, request.prediction.take()).await?;
        let outputs = match request.top_logprobs {
            Some(top) => OutputRequest::Logprobs { top, of_prompt: request.prompt_logprobs },
            None => OutputRequest::Text,
        };

        let mut reply = Reply::new(plan.name.clone(), sampling.clone(), request.stop.clone());
        reply.warnings = dropped;
        reply.is_prompt_only = request.max_tokens == Some(0);
        if let Some(nctx) = request.model.nctx.filter(|&nctx| request.max_tokens >= Some(nctx)) {
            reply
                .warnings
                .push(format!("the token limit is cut to the room that an `nctx` of {nctx} leaves"));
        }
        // Every prompt is checked before any job is queued.
        let mut jobs = Vec::new();
        for prompt in self.prepare_text(&plan, inputs).await? {
            let max_tokens = plan.token_limit(prompt.tokens.len(), request.max_tokens)?.max(1);
            if outputs.reads_prompt() && !prompt.media.spans.is_empty() {
                return Err(RefusalKind::Invalid.of("echo", "needs a prompt of tokens alone"));
            }
            reply.prompts.push(prompt.text);
            reply.warnings.extend(prompt.warnings);
            jobs.push(GenerateJob {
                sampling: sampling.clone(),
                stop: [request.stop.clone(), prompt.stop].concat(),
                stop_tokens: request.stop_tokens.clone(),
                min_tokens: request.min_tokens,
                ignore_eos: request.ignore_eos,
                format: ReplyFormat { is_streamed: request.stream, ..prompt.format },
                media: prompt.media,
                outputs: outputs.clone(),
                scope: request.model.scope(),
                speculation: speculation.clone(),
                ..GenerateJob::new(prompt.tokens, max_tokens)
            });
        }
        fit_reply(&mut jobs, &request)?;

        let mut follows = None;
        for job in jobs {
            let mut first = None;
            for index in 0..request.n as u64 {
                let mut job = job.clone();
                job.sampling.seed = request.seed.map(|seed| seed.wrapping_add(index));
                let prompt_tokens = job.prompt.len();
                let submission = Submission {
                    is_streamed: request.stream,
                    beside: first,
                    follows,
                    ..plan.submission(job, request.arrived)
                };
                let ticket = self.submit(&plan, submission).await?;
                first.get_or_insert(ticket.id);
                follows.get_or_insert(ticket.id);
                reply.add(ticket, prompt_tokens);
            }
        }
        Ok(reply)
    }

    /// Gives the prompts that [`Self::generate`] would run. It loads no weights, and takes a prompt that is
    /// beyond the context.
    ///
    /// # Errors
    ///
    /// If the request is not valid, or the model cannot be opened.
    pub async fn tokenize(&self, request: GenerateRequest) -> Result<Vec<Prompt>, Error> {
        let request = request.checked()?;
        self.prepare_text(&self.plan_text(&request.model).await?, request.inputs).await
    }

    /// More choices than an idle server has room for would be told to try again for ever.
    fn check_choices(&self, choices: usize, plan: &Plan) -> Result<(), Error> {
        let (slots, queue) = (plan.model.info.slots, self.config.max_queue);
        if choices > slots + queue {
            let complaint = format_args!(
                "asks for {choices} choices in all, and the server has room for {slots} that run (--parallel) \
                 and {queue} that wait (--max-queue)"
            );
            return Err(RefusalKind::OverLimit.of("n", complaint));
        }
        Ok(())
    }

    /// What no grammar enforces of a schema becomes a warning, or with strict fields a refusal.
    async fn prepare_text(&self, plan: &Plan, inputs: Vec<PromptInput>) -> Result<Vec<Prompt>, Error> {
        let mut prompts = self.prepare(plan, inputs).await?;
        for prompt in &mut prompts {
            for unenforced in prompt.unenforced.drain(..) {
                if self.config.strict_fields {
                    return Err(unenforced.into());
                }
                prompt.warnings.push(unenforced.cause);
            }
        }
        Ok(prompts)
    }

    async fn speculation(
        &self,
        plan: &Plan,
        prediction: Option<String>,
    ) -> Result<Option<Speculation>, Error> {
        let mut speculation = plan.speculation.clone();
        if let (Some(speculation), Some(text)) = (&mut speculation, prediction) {
            speculation.prediction = self.prepare_one(plan, PromptInput::Prediction(text)).await?.tokens;
            // It is searched at every step.
            speculation.prediction.truncate(2 * plan.context);
        }
        Ok(speculation)
    }
}

/// Holds the choices together to [`REPLY_TOKENS`]. It lowers a token limit that the request left open.
fn fit_reply(jobs: &mut [GenerateJob], request: &GenerateRequest) -> Result<(), Error> {
    let most = REPLY_TOKENS / (jobs.len() * request.n * (1 + request.top_logprobs.unwrap_or(0)));
    for job in jobs {
        let echoed = if job.outputs.reads_prompt() { job.prompt.len() } else { 0 };
        if request.max_tokens.is_none() {
            job.max_tokens = job.max_tokens.min(most.saturating_sub(echoed)).max(1);
        }
        if echoed + job.max_tokens > most {
            let complaint = format_args!(
                "makes a choice of {} tokens, and there is room for {most}: a reply may have {REPLY_TOKENS} tokens \
                 and alternatives in all; lower it, `n` or `top_logprobs`",
                echoed + job.max_tokens
            );
            return Err(RefusalKind::OverLimit.of("max_tokens", complaint));
        }
    }
    Ok(())
}

fn sampling(request: &GenerateRequest, plan: &Plan) -> Result<Sampling, Error> {
    let info = &plan.model.info;
    let size = info.vocabulary_size;
    let biased = request.logit_bias.iter().map(|&(token, _)| ("logit_bias", token));
    let mut named = biased.chain(request.stop_tokens.iter().map(|&token| ("stop_token_ids", token)));
    if let Some((param, token)) = named.find(|(_, token)| !(0..size).contains(token)) {
        return Err(
            RefusalKind::Invalid.of(param, format_args!("names token {token}, and the model has {size}"))
        );
    }
    Ok(Sampling {
        bias: request.logit_bias.clone(),
        extra: request.extra_samplers.clone(),
        ..request.sampling.or(plan.sampling).resolve()
    })
}

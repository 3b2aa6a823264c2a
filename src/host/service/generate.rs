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

impl Service {
    /// Prepares the prompts and queues a job for each choice. The choices of one prompt are neighbours.
    ///
    /// # Errors
    ///
    /// If the request is not valid or does not fit the context, the model cannot be opened, or the queue is full.
    pub async fn generate(&self, request: GenerateRequest) -> Result<Reply, Error> {
        let mut request = request.checked()?;
        let plan = self.plan_text(&request.model).await?;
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
        if let Some(nctx) = request.model.nctx.filter(|&nctx| request.max_tokens >= Some(nctx)) {
            reply
                .warnings
                .push(format!("the token limit is cut to the room that an `nctx` of {nctx} leaves"));
        }
        // Every prompt is checked before any job is queued.
        let mut jobs = Vec::new();
        for prompt in self.prepare(&plan, inputs).await? {
            let max_tokens = plan.token_limit(prompt.tokens.len(), request.max_tokens)?;
            reply.prompts.push(prompt.text);
            reply.warnings.extend(prompt.warnings);
            jobs.push(GenerateJob {
                sampling: sampling.clone(),
                stop: [request.stop.clone(), prompt.stop].concat(),
                ignore_eos: request.ignore_eos,
                format: ReplyFormat { is_streamed: request.stream, ..prompt.format },
                media: prompt.media,
                outputs: outputs.clone(),
                scope: request.model.scope(),
                speculation: speculation.clone(),
                ..GenerateJob::new(prompt.tokens, max_tokens)
            });
        }

        for job in jobs {
            let mut first = None;
            for index in 0..request.n as u64 {
                let mut job = job.clone();
                job.sampling.seed = request.seed.map(|seed| seed.wrapping_add(index));
                let prompt_tokens = job.prompt.len();
                let submission = Submission {
                    is_streamed: request.stream,
                    beside: first,
                    ..plan.submission(job, request.arrived)
                };
                let ticket = self.submit(&plan, submission).await?;
                first.get_or_insert(ticket.id);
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
        self.prepare(&self.plan_text(&request.model).await?, request.inputs).await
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

fn sampling(request: &GenerateRequest, plan: &Plan) -> Result<Sampling, Error> {
    let info = &plan.model.info;
    let size = info.vocabulary_size;
    if let Some((token, _)) = request.logit_bias.iter().find(|(token, _)| *token >= size) {
        return Err(RefusalKind::Invalid
            .of("logit_bias", format_args!("names token {token}, and the model has {size}")));
    }
    Ok(Sampling { bias: request.logit_bias.clone(), ..request.sampling.or(info.sampling).resolve() })
}

//! `snapserve infer`: a terminal chat with a service in this process.

use anyhow::Result;

use super::terminal::{self, ChatOptions, Printer, Summary};
use crate::{
    host::service::{GenerateRequest, ReplyEvent, Service},
    shared::{
        config::{Flags, TakesSettings, group},
        job::{FinishReason, Message, Part, SamplingChoices},
    },
};

#[derive(clap::Args)]
pub(super) struct Infer {
    /// org/repo[:QUANT], a .gguf file or a folder; it is pulled if missing
    model: String,
    #[command(flatten)]
    chat: ChatOptions,
    #[command(flatten)]
    settings: Flags<Self>,
}

impl TakesSettings for Infer {
    const SETTINGS: &[&str] = group::ENGINE;
}

impl Infer {
    pub(super) async fn run(self) -> Result<()> {
        let mut config = self.settings.resolve()?;
        config.models = vec![self.model];
        config.parallel = 1;
        config.keepalive = None;
        let service = Service::new(config).await?;
        service.start().await?;
        terminal::chat(&self.chat, async |messages, printer| {
            print_reply(&service, request(&self.chat, messages), printer).await
        })
        .await?;
        service.stop().await;
        Ok(())
    }
}

fn request(options: &ChatOptions, messages: Vec<Message>) -> GenerateRequest {
    let mut request = GenerateRequest::chat(messages);
    request.max_tokens = options.max_tokens;
    request.sampling = SamplingChoices {
        temperature: options.temperature,
        top_k: options.top_k.map(|top_k| top_k.max(0) as usize),
        top_p: options.top_p,
        min_p: options.min_p,
        presence_penalty: options.presence_penalty,
        frequency_penalty: options.frequency_penalty,
        repetition_penalty: options.repetition_penalty,
        repetition_window: None,
    };
    request.seed = options.seed.map(i64::cast_unsigned);
    request.stop.clone_from(&options.stop);
    request
}

async fn print_reply(service: &Service, request: GenerateRequest, printer: &mut Printer) -> Result<()> {
    let mut reply = service.generate(request).await?;
    while let Some((_, event)) = reply.next().await? {
        for warning in reply.take_warnings() {
            printer.warning(&warning);
        }
        match event {
            ReplyEvent::Part(Part::Content(text), _) => printer.content(&text)?,
            ReplyEvent::Part(Part::Reasoning(text), _) => printer.reasoning(&text),
            ReplyEvent::Started { .. } | ReplyEvent::Part(..) => {}
            ReplyEvent::Finished { outcome, .. } => printer.finish(Summary {
                is_cut_off: outcome.completion.reason == FinishReason::Length,
                device: reply.device().unwrap_or_default(),
                tokens: outcome.completion.generated_tokens,
                first_token_ms: outcome.time_to_first_token.as_secs_f64() * 1e3,
                prefill_rate: outcome.completion.prefill_rate(),
                decode_rate: outcome.completion.decode_rate(),
            })?,
        }
    }
    Ok(())
}

//! The service's reply, with the id and the time that every dialect gives it.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    host::{
        api::{app::App, error::ApiError, fields::RequestContext},
        service::{self, GenerateRequest, ReplyEvent},
        supervisor::Outcome,
    },
    shared::job::{Logprobs, Part},
};

/// What a whole reply and each of its chunks say alike.
#[derive(Clone, Default, Serialize, ToSchema)]
pub(super) struct Envelope {
    pub id: String,
    /// In Unix seconds.
    pub created: u64,
    pub model: String,
    /// The device that serves, or for a split the two, as in `gpu+cpu`.
    pub device: String,
    /// What was done otherwise than was asked, such as passing over a failed device. In a stream, in the first chunk.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub warnings: Vec<String>,
}

/// The events that OpenAI has a chunk for. Each has the log-probabilities that came since the last.
pub(super) enum Update {
    Part(Part, Vec<Logprobs>),
    /// It also has the stop string that matched, if one did.
    Finished(Outcome, Vec<Logprobs>, Option<String>),
}

/// Dropping it cancels its jobs.
pub(super) struct Reply {
    pub events: service::Reply,
    id: String,
    created: u64,
    /// Of the choice that started last. It is known from the first update on.
    pub prompt_tokens: usize,
    pub has_logprobs: bool,
}

impl Reply {
    /// Queues the request. `prefix` begins the reply's id.
    pub(super) async fn start(
        app: &App,
        request: GenerateRequest,
        context: RequestContext,
        prefix: &str,
    ) -> Result<Self, ApiError> {
        let has_logprobs = request.top_logprobs.is_some();
        let mut events = app.service.generate(request).await?;
        events.warnings = context.warnings_and(events.take_warnings());
        Ok(Self { events, id: new_id(prefix), created: now(), prompt_tokens: 0, has_logprobs })
    }

    /// A warning is in the first envelope that is taken after it is known, and in no other.
    pub(super) fn envelope(&mut self) -> Envelope {
        Envelope {
            id: self.id.clone(),
            created: self.created,
            model: self.events.model.clone(),
            device: self.events.device().unwrap_or_default().into(),
            warnings: self.events.take_warnings(),
        }
    }

    /// The next update, with the index of its choice. `None` once all have finished.
    pub(super) async fn next(&mut self) -> Result<Option<(usize, Update)>, ApiError> {
        while let Some((index, event)) = self.events.next().await? {
            let update = match event {
                ReplyEvent::Started { prompt_tokens } => {
                    self.prompt_tokens = prompt_tokens;
                    continue;
                }
                ReplyEvent::Part(part, logprobs) => Update::Part(part, logprobs),
                ReplyEvent::Finished { outcome, logprobs, stop } => Update::Finished(outcome, logprobs, stop),
            };
            return Ok(Some((index, update)));
        }
        Ok(None)
    }
}

/// Adds `warnings` to a reply's object, if there are any.
pub(super) fn with_warnings(mut object: Value, warnings: Vec<String>) -> Value {
    if !warnings.is_empty() {
        object["warnings"] = warnings.into();
    }
    object
}

pub(crate) fn new_id(prefix: &str) -> String {
    format!("{prefix}{:032x}", rand::random::<u128>())
}

/// In Unix seconds.
pub(super) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

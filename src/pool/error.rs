//! Why the pool could not answer a request.

use crate::protocol::Refusal;

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum PoolError {
    #[error(
        "the model `{0}` is not stored; `GET /v1/models` lists those that are, and `snapserve pull` adds one"
    )]
    UnknownModel(String),
    #[error("the model `{0}` is not stored, and this key may not have it downloaded")]
    MayNotPull(String),
    #[error("the server is stopping, and this request did not finish within its --drain-timeout")]
    Stopping,
    #[error("the model `{0}` is still being fetched")]
    StillFetching(String),
    #[error("cannot fetch `{model}`: {cause}")]
    Fetch { model: String, cause: String },
    #[error("cannot load `{model}`: {cause}")]
    Load { model: String, cause: String },
    #[error("the stored `{model}` cannot be used: {cause}. `snapserve pull` replaces a damaged model")]
    Damaged { model: String, cause: String },
    #[error("`{model}` needs the NPU, which is not available: {cause}")]
    NoDevice { model: String, cause: String },
    #[error("`compute` {0}")]
    Compute(String),
    #[error("`compute` {0}")]
    Absent(String),
    #[error("`encoder_compute` {0}")]
    NoEncoder(String),
    #[error("`{param}` is not supported: {cause}")]
    Unsupported { param: &'static str, cause: String },
    #[error("a sequence of `{model}` could not be moved between devices: {cause}")]
    NotMoved { model: String, cause: String },
    #[error("the device `{device}` failed: {error}")]
    DeviceFailed { device: String, error: Box<PoolError> },
    #[error("{}", .0.cause)]
    Refused(Refusal),
    #[error("the reply could not be held to its format: {0}")]
    Unguided(String),
    // Agents match OpenAI's wording to know when to compact a conversation.
    #[error(
        "This model's maximum context length is {context} tokens. However, your messages resulted in \
         {prompt_tokens} tokens, and the reply needs at least one more. Please reduce the length of the messages."
    )]
    PromptTooLong { prompt_tokens: usize, context: usize },
    #[error("`{param}` comes to {bytes} bytes of text, and the limit is {limit}")]
    TooMuchText { param: String, bytes: usize, limit: usize },
    #[error(
        "This model's maximum context length is {context} tokens. However, your messages have {bytes} bytes, \
         and the limit for that context is {limit}. Please reduce the length of the messages."
    )]
    FarTooLong { bytes: usize, limit: usize, context: usize },
    #[error("the queue is full: {0} requests are waiting")]
    QueueFull(usize),
    #[error("a worker of `{model}` ended while it served this request: {cause}")]
    WorkerDied { model: String, cause: String },
}

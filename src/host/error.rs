//! The one error type of the [`Service`](crate::Service), and the checks that give it.

use std::{fmt::Display, ops::RangeInclusive};

use crate::shared::job::{NOT_NUMBERS, Refusal};

/// Why a request was not answered. Its text names the cause, for the user to read.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is at fault, and would be refused again.
    #[error("{message}")]
    Refused {
        /// What is wrong with it.
        kind: RefusalKind,
        /// The field at fault.
        param: String,
        /// The whole text of the error.
        message: String,
    },
    /// A setting is not valid, or no worker can be started.
    #[error("{0}")]
    Setup(String),
    /// No stored model has this name.
    #[error(
        "the model `{0}` is not stored; `GET /v1/models` lists those that are, and `snapserve pull` adds one"
    )]
    UnknownModel(String),
    /// The model would have to be downloaded, and the caller is no admin.
    #[error("the model `{0}` is not stored, and this key may not have it downloaded")]
    MayNotPull(String),
    /// The service stopped before the request finished.
    #[error("the server is stopping, and this request did not finish within its --drain-timeout")]
    Stopping,
    /// The model was named at start, and has not arrived yet.
    #[error("the model `{0}` is still being fetched")]
    StillFetching(String),
    /// So many requests are waiting that no more are taken.
    #[error("the queue is full: {0} requests are waiting")]
    QueueFull(usize),
    /// The requests that have not ended hold so many bytes of images and sounds that no more are taken.
    #[error("the images and sounds of all waiting requests are at their limit of {0} bytes once decoded")]
    MediaFull(usize),
    /// The device that is to encode images and sounds is not available.
    #[error("{0}")]
    NoEncoder(String),
    /// The reply broke its schema or its grammar.
    #[error("the reply could not be held to its format: {0}")]
    FormatFailed(String),
    /// The model computed NaN for this request.
    #[error("`{0}` cannot answer this request: {NOT_NUMBERS}")]
    NotNumbers(String),
    /// The hub has no such model that can be served.
    #[error("cannot fetch `{model}`: {cause}")]
    Fetch {
        /// The model's id.
        model: String,
        /// What went wrong.
        cause: String,
    },
    /// The hub could not be reached, or what it sent was damaged.
    #[error("cannot fetch `{model}`: {cause}")]
    HubFailed {
        /// The model's id.
        model: String,
        /// What went wrong.
        cause: String,
    },
    /// A download or an import failed on this machine, as when its disk is full.
    #[error("cannot fetch `{model}`: {cause}")]
    CannotStore {
        /// The model's id.
        model: String,
        /// What went wrong.
        cause: String,
    },
    /// The pull that the request waited for was cancelled.
    #[error("the pull of `{0}` was cancelled")]
    PullCancelled(String),
    /// A stored model's files could not be deleted.
    #[error("cannot delete `{model}`: {cause}")]
    CannotRemove {
        /// The model's id.
        model: String,
        /// What went wrong.
        cause: String,
    },
    /// The model could not be opened or loaded.
    #[error("cannot load `{model}`: {cause}")]
    Load {
        /// The model's id.
        model: String,
        /// What went wrong.
        cause: String,
    },
    /// A stored model's files are not what was stored.
    #[error("the stored `{model}` cannot be used: {cause}. `snapserve pull` replaces a damaged model")]
    Damaged {
        /// The model's id.
        model: String,
        /// What went wrong.
        cause: String,
    },
    /// The model is a QAIRT bundle, and there is no NPU.
    #[error("`{model}` needs the NPU, which is not available: {cause}")]
    NoDevice {
        /// The model's id.
        model: String,
        /// What went wrong.
        cause: String,
    },
    /// A split request could not go from one device to the other, or a cache to its file.
    #[error("a sequence of `{model}` could not be moved: {cause}")]
    NotMoved {
        /// The model's id.
        model: String,
        /// What went wrong.
        cause: String,
    },
    /// A child process crashed or hung.
    #[error("a worker of `{model}` ended while it served this request: {cause}")]
    WorkerDied {
        /// The model's id.
        model: String,
        /// What went wrong.
        cause: String,
    },
    /// An accelerator failed, and the request had nowhere else to run.
    #[error("the device `{device}` failed: {error}")]
    DeviceFailed {
        /// The device's name.
        device: String,
        /// How it failed.
        error: Box<Error>,
    },
}

/// What is wrong with a request that was [refused](Error::Refused).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefusalKind {
    /// A field has a value that it cannot take.
    Invalid,
    /// It asks for something that cannot be done or enforced.
    Unsupported,
    /// It is larger than a stated limit.
    OverLimit,
    /// It does not fit the model's context.
    ContextExceeded,
    /// The model's chat template or its projector cannot take the messages.
    BadMessages,
    /// It asks a model for what another kind gives: text, embeddings or scores.
    WrongModel,
    /// It names a device that is not available.
    DeviceUnavailable,
}

impl RefusalKind {
    /// A refusal whose text is the field's name, followed by `complaint`.
    pub(crate) fn of(self, param: &str, complaint: impl Display) -> Error {
        self.worded(param, format_args!("`{param}` {complaint}"))
    }

    pub(crate) fn worded(self, param: &str, message: impl Display) -> Error {
        Error::Refused { kind: self, param: param.into(), message: message.to_string() }
    }
}

impl From<Refusal> for Error {
    fn from(Refusal { param, cause }: Refusal) -> Self {
        let kind = match param.split('[').next().unwrap_or_default() {
            "messages" => RefusalKind::BadMessages,
            "tools" | "response_format" | "grammar" | "structured_outputs" => RefusalKind::Unsupported,
            _ => RefusalKind::Invalid,
        };
        kind.worded(&param, cause)
    }
}

/// Refuses a value outside the range, and otherwise gives it back.
pub(crate) fn in_range<T: PartialOrd + Display>(
    param: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<Option<T>, Error> {
    match value {
        Some(value) if !range.contains(&value) => {
            let complaint = format_args!("must be from {} to {}, not {value}", range.start(), range.end());
            Err(RefusalKind::Invalid.of(param, complaint))
        }
        value => Ok(value),
    }
}

/// Like [`in_range`], but gives `default` if there is no value.
pub(crate) fn within<T: PartialOrd + Display>(
    param: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
    default: T,
) -> Result<T, Error> {
    Ok(in_range(param, value, range)?.unwrap_or(default))
}

pub(crate) fn at_least_one(param: &str, count: Option<usize>) -> Result<Option<usize>, Error> {
    if count == Some(0) { Err(RefusalKind::Invalid.of(param, "must be at least 1")) } else { Ok(count) }
}

pub(crate) fn at_most(param: &str, count: usize, limit: usize, unit: &str) -> Result<(), Error> {
    if count > limit {
        return Err(
            RefusalKind::OverLimit.of(param, format_args!("has {count} {unit}, and the limit is {limit}"))
        );
    }
    Ok(())
}

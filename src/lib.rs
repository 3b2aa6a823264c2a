//! An on-device inference server with the OpenAI API.
//!
//! [`Service`] runs models within your program, with no HTTP. [`Server`] and [`serve`] put the routes in
//! front of one, [`InProcess`] calls those routes with no socket, and [`main`] is the whole command line.
//!
//! Models run in child processes, which are [`Config::worker_program`] started with the one argument
//! `worker`. That program must then call [`run_worker`]. `examples/embed.rs` is a whole example.

mod cli;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod host;
#[cfg(test)]
mod layout;
mod shared;
mod worker;

pub use cli::main;
pub use host::{
    error::{Error, RefusalKind},
    http::{Answered, Ending, InProcess, Server, serve},
    registry::{AdapterChoice, Caller, ModelChoice, SpeculationChoice},
    service::{
        Choice, EmbedRequest, Embeddings, GenerateRequest, ModelSummary, Reply, ReplyEvent, RerankRequest,
        Scores, Service,
        bench::{BenchActivity, BenchInput, BenchReport, Cell},
    },
    supervisor::Outcome,
};
pub use shared::{
    config::Config,
    job::{
        Acceptance, Answer, Attachment, Chat, Completion, Dry, ExtraSamplers, FinishReason, Infill, Logprobs,
        Medium, Message, Part, Prompt, PromptInput, Role, SamplingChoices, Token, Tool, ToolCall,
    },
};
pub use worker::run_worker;
#[doc(hidden)]
pub use worker::{kernel_table, memory_bandwidth};

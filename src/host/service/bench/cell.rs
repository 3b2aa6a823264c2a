//! What is to be measured: a model, a device and a shape of request.

use std::time::Duration;

use crate::{host::registry::SpeculationChoice, shared::job::Attachment};

/// The ranges of a cell's counts.
pub(crate) const MAX_RUNS: usize = 100;
pub(crate) const MAX_TOKENS: usize = u32::MAX as usize / 2;

/// The prompt of a benchmark's requests.
#[derive(Debug, Clone)]
pub enum BenchInput {
    /// So many tokens, drawn from the seed.
    Random(usize),
    /// A text, to which no template is applied.
    Text(String),
    /// A user's message, with its images and sounds.
    Media(String, Vec<Attachment>),
}

/// One case of a benchmark. Start from [`Cell::default`]. Only `warmup` and `depth` may be 0.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Cell {
    /// Its name in reports.
    pub id: String,
    /// The model's id. It may be empty if the service was started with one model.
    pub model: String,
    /// The device, as [`Config::compute`](crate::Config::compute) takes it.
    pub device: Option<String>,
    /// The layers that accelerators get.
    pub ngl: Option<i32>,
    /// CPU threads. A number loads an engine of its own.
    pub threads: Option<usize>,
    /// With no type and no draft model, there is no speculation.
    pub speculation: SpeculationChoice,
    /// The prompt.
    pub input: BenchInput,
    /// The tokens to generate.
    pub n_gen: usize,
    /// The random tokens that are in the context before the prompt.
    pub depth: usize,
    /// The requests in each run.
    pub concurrency: usize,
    /// The runs before those that count.
    pub warmup: usize,
    /// The runs that count.
    pub repetitions: usize,
    /// 0 is greedy.
    pub temperature: f32,
    /// The seed of the random prompt and of the sampler.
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
            speculation: SpeculationChoice::default(),
            input: BenchInput::Random(512),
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

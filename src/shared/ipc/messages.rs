//! The conversations with each kind of child process.

use std::{io, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::shared::{
    config::WorkerSettings,
    device::{Backend, Class, Costs, Lane, Module, Runtime, Setup, Target},
    job::{
        DraftKind, DraftModel, Event, Job, JobId, Occupancy, PrefixFolder, Projection, SamplingChoices,
        Stage, Token,
    },
};

/// The first frame that a child reads. It answers with a `Result<_, String>`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Assignment {
    /// Answers with its [`Installation`], and ends.
    Describe,
    /// Answers with [`Fetching`](super::Fetching)s until one says how it went, and ends.
    Fetch { data_dir: PathBuf, model: String, target: Target },
    /// Gives the stored import at `path` the defaults that it lacks, answers with `()`, and ends.
    Amend { data_dir: PathBuf, path: PathBuf },
    /// Encrypts the saved sequences of format 1, answers with their number, and ends.
    SealPrefixes { data_dir: PathBuf, models: Vec<PathBuf> },
    /// Answers with a `Result<String, Unavailable>` that has Genie's version, and ends. `hexagon` is the chipset's version.
    ProbeGenie { hexagon: Option<u32> },
    /// Answers with a `Result<Vec<Accelerator>, Unavailable>`, and ends. `hexagon` is the chipset's version.
    ProbeBackend { backend: Backend, hexagon: Option<u32> },
    /// Answers with the bytes a second at which memory is read, and ends.
    ProbeMemory,
    /// Answers with a Markdown table of our CPU kernels' speed over ggml's, and ends.
    ProbeKernels,
    /// Answers with the names of the features that ggml's CPU code uses, and ends.
    ProbeCpuCode,
    /// Answers with a [`ModelInfo`], then each list of [inputs](crate::shared::job::PromptInput) with a `Result<Vec<Prompt>, Refusal>`.
    Prepare { path: PathBuf, projector: Option<PathBuf>, settings: WorkerSettings },
    /// Answers with the [`DraftModel`] that `draft`, or else the model's own file, is to it, and ends.
    /// `settings` has the model's context.
    Pair { path: PathBuf, draft: Option<PathBuf>, kind: Option<DraftKind>, settings: WorkerSettings },
    /// Answers with [`Loaded`], then takes [`Command`]s and gives [`Report`]s.
    Engine(Box<EngineSpec>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Unavailable {
    pub reason: String,
    pub remedy: String,
}

impl Unavailable {
    pub(crate) fn new(reason: impl ToString, remedy: impl Into<String>) -> Self {
        Self { reason: reason.to_string(), remedy: remedy.into() }
    }
}

/// What a worker's program has with it. The server may be another program, in another folder.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Installation {
    /// The folder of the worker's program.
    pub dir: PathBuf,
    /// Whether it is the dynamic build. The static build can load no module.
    pub is_dynamic: bool,
    pub modules: Vec<Module>,
    /// The features of this CPU that it was built without.
    pub unused_cpu_features: Vec<String>,
    /// The features that it was built for, and that this CPU lacks.
    pub missing_cpu_features: Vec<String>,
    pub llama_cpp_version: String,
}

/// What a model does, which decides the kind of job that it takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ModelKind {
    /// It generates text.
    Decoder,
    /// It turns each text into a vector of this length.
    Embedder { dimensions: usize },
    /// It scores a document for a query. Its vectors have one number.
    Reranker(Score),
}

/// What a reranker computes, and what its publisher means its users to see.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Score {
    Logit,
    /// It computes a logit, which stands for a probability.
    LogitOfProbability,
    Probability,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ModelInfo {
    pub runtime: Runtime,
    /// The tokens that one request may use.
    pub context: usize,
    /// The jobs that its engine runs at once.
    pub slots: usize,
    /// The bytes that an engine with this context needs on the CPU.
    pub memory: u64,
    /// The part of `memory` that is for sequences that have left the cells.
    pub cache_memory: u64,
    /// The number of layers, the output layer included.
    pub layers: u32,
    pub width: u64,
    pub heads: u64,
    pub vocabulary_size: Token,
    /// llama.cpp's name for the quantisation of a GGUF model.
    pub quantisation: Option<String>,
    /// The bytes of weights that a step of one token reads.
    pub step_bytes: u64,
    /// A bundle evaluates a prompt in steps of so many tokens, and pads the last.
    pub prefill_width: Option<usize>,
    /// With a sliding window, the most tokens that the model sees at once.
    pub window: Option<usize>,
    /// The token that every prompt begins with, if the model wants one.
    pub bos: Option<Token>,
    pub has_template: bool,
    pub prompting: Prompting,
    /// The model's own defaults.
    pub sampling: SamplingChoices,
    /// The samplers that the model asks for and that we lack.
    pub unsupported_samplers: Vec<String>,
    pub kind: ModelKind,
    /// If it has a projector: that, or why it cannot be used.
    pub projection: Option<Result<Projection, String>>,
    pub llama_cpp_version: String,
}

/// What a model's vocabulary, chat template and projector offer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Prompting {
    /// The template's source. It is empty if the model has none.
    pub template: String,
    /// The text of the token that begins a text, if there is one.
    pub bos_text: Option<String>,
    pub eos_text: Option<String>,
    pub reasons: bool,
    pub infills: bool,
    pub sees: bool,
    pub hears: bool,
}

impl ModelInfo {
    /// Adds an estimate of a larger batch's activations and, without flash attention, of its scores.
    pub(crate) fn memory_on(&self, lane: &Lane) -> u64 {
        let activations = (lane.batch() - Lane::default().batch()) as u64 * 16 * self.width;
        let scores =
            if lane.flash_attention() { 0 } else { (lane.batch() * self.context) as u64 * self.heads };
        self.memory + (activations + scores) * size_of::<f32>() as u64
    }
}

/// Where the copies of one model's packed weights are kept.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PackedCopies {
    pub data_dir: PathBuf,
    /// For the copies of all models.
    pub budget: u64,
    pub model: PathBuf,
    /// A digest of the model's size and time.
    pub edition: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct EngineSpec {
    pub runtime: Runtime,
    /// The devices that run the model. For a bundle it is the default, and is not used.
    pub lane: Lane,
    pub path: PathBuf,
    pub context: usize,
    pub slots: usize,
    pub settings: WorkerSettings,
    pub cache_memory: u64,
    pub prefix_folder: Option<PrefixFolder>,
    pub packed_copies: Option<PackedCopies>,
    pub draft_model: Option<DraftModel>,
    /// The LoRA adapters that its jobs choose among.
    pub adapters: Vec<PathBuf>,
    pub threads: usize,
    /// Whether the user set their number.
    pub has_fixed_threads: bool,
    /// Where its tuning is kept, if it is to have one.
    pub tuning_file: Option<PathBuf>,
    /// The logical CPUs that the threads may run on; empty for any.
    pub cpus: Vec<usize>,
    /// Where the engines of one device keep the files of its lock.
    pub lock_dir: PathBuf,
    /// Whether to measure its costs before it serves.
    pub calibrate: bool,
    pub projection: Option<Projection>,
    /// Where the projector runs: the CPU, or one accelerator.
    pub encoder: Lane,
}

impl EngineSpec {
    /// The hardware that it keeps busy, sorted.
    pub(crate) fn units(&self) -> Vec<String> {
        if self.runtime == Runtime::Qairt { vec![Class::Npu.name().into()] } else { self.lane.units() }
    }

    /// Whether its weights are in the memory that the CPU uses, as on all of a Snapdragon's devices.
    pub(crate) fn reads_host_memory(&self) -> bool {
        let is_own = |module| matches!(module, Module::OpenCl | Module::Hexagon);
        self.lane.accelerators.iter().all(|accelerator| is_own(accelerator.backend.module))
    }

    pub(crate) fn lanes(&self) -> [&Lane; 2] {
        [&self.lane, &self.encoder]
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Loaded {
    /// How long loading took, with the canary and without any calibration.
    pub time: Duration,
    pub costs: Option<Costs>,
    pub check: Option<Check>,
    pub setup: Setup,
}

/// What was found of an accelerator that passed its canary.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Check {
    /// How far its logits are from the CPU's, as a share of their spread.
    pub deviation: f32,
    /// The operations that it leaves to the CPU, such as `MUL_MAT of q5_0 weights (90)`.
    pub fallbacks: Vec<String>,
}

/// What the server tells an engine. `J` is the kind of job that it may carry.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command<J = Job> {
    Run(JobId, J, Stage),
    Cancel(JobId),
    /// Has what was reused written to disk, for an engine that has a folder and is about to end.
    Flush,
}

impl Command {
    /// Gives the command with its job as the one kind that `narrow` takes. A job of another kind is an error.
    pub(crate) fn of_kind<J>(self, narrow: fn(Job) -> Option<J>) -> io::Result<Command<J>> {
        Ok(match self {
            Self::Run(id, job, stage) => {
                let job =
                    narrow(job).ok_or_else(|| io::Error::other("the job is for another kind of model"))?;
                Command::Run(id, job, stage)
            }
            Self::Cancel(id) => Command::Cancel(id),
            Self::Flush => Command::Flush,
        })
    }
}

/// What happened together. One frame for a whole step wakes the server once.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    pub events: Vec<(JobId, Event)>,
    /// The tokens that the step evaluated, and how long that took.
    pub step: Option<(usize, Duration)>,
    /// When a job has ended: the [digests](crate::shared::job::prefix) of the prefixes that a prompt could reuse.
    pub cached: Option<Vec<u64>>,
    /// How full the caches are after the step.
    pub occupancy: Option<Occupancy>,
    /// The answer to [`Command::Flush`].
    pub is_flushed: bool,
}

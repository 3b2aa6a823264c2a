//! The decoder over Qualcomm's Genie, for bundles compiled for the NPU.
//!
//! Genie holds one sequence. Its own rewind is silently wrong in several cases, so the sequence
//! only ever grows, is emptied, or is replaced by one that was saved.

mod config;
mod generator;
mod load;
mod session;
mod snapshot;
mod text;
mod vision;
mod window;

use std::{
    ops::Range,
    time::{Duration, Instant},
};

pub(super) use self::load::can_save;
use self::{
    generator::Input,
    session::Session,
    snapshot::{Folder, Snapshots},
};
use super::{
    decoder::{CacheEdit, Chunk, Decoder, Encoded, Limits, MediaEncoder, Reuse, SequenceStore, Slot},
    error::EngineError,
    fit::{self, WORKER_OVERHEAD},
    vocabulary::{GgufVocabulary, Vocabulary},
};
use crate::{
    shared::{
        config::WorkerSettings,
        ipc::EngineSpec,
        job::{GenerateJob, Signal, Span, Token},
        store::{Bundle, bundle::ImageFormat},
    },
    worker::{llama::GgufModel, media},
};

pub(super) const SLOTS: usize = 1;

const SAVES: &str = "only a dialog is given snapshots";

/// The context of a bundle that has a sliding window, unless the user chose another.
const SLIDING_CONTEXT: usize = 32_768;

/// Whether a sequence may outgrow the NPU's context. An image that has left the window cannot be evaluated again.
pub(super) fn slides(bundle: &Bundle, settings: &WorkerSettings) -> bool {
    settings.sliding_window && bundle.usable_vision().is_none()
}

/// The context that the bundle gets, and the memory that it takes.
pub(super) fn size(bundle: &Bundle, settings: &WorkerSettings) -> Result<(usize, u64), EngineError> {
    let longest =
        if slides(bundle, settings) { settings.nctx.unwrap_or(SLIDING_CONTEXT) } else { bundle.context() };
    // The cache is compiled into the bundle, so a smaller context saves nothing.
    let settings = WorkerSettings { nctx: Some(settings.nctx.unwrap_or(longest)), ..settings.clone() };
    fit::context(longest, &settings, |_| Ok(bundle.bytes() + WORKER_OVERHEAD))
}

pub(crate) struct QairtDecoder<'model> {
    session: Session,
    vocabulary: GgufVocabulary<'model>,
    limits: Limits,
    /// The most tokens that Genie can hold.
    capacity: usize,
    /// The slot's tokens, without those that have left the sliding window.
    tokens: Vec<Token>,
    /// How many of them Genie holds. The rest are `waiting`.
    evaluated: usize,
    waiting: Vec<Input>,
    /// Where the job's last image ends. All that comes before goes to Genie at once.
    images_end: usize,
    logits: Vec<f32>,
    /// `None` if sequences cannot be saved.
    snapshots: Option<Snapshots>,
    /// The form of image that the encoder takes, if there is one.
    image_format: Option<ImageFormat>,
    /// The image that is to be appended next, in that form.
    next_image: Vec<f32>,
}

impl<'model> QairtDecoder<'model> {
    pub(super) fn new(
        bundle: &Bundle,
        model: &'model GgufModel,
        vocabulary: GgufVocabulary<'model>,
        spec: &EngineSpec,
    ) -> Result<Self, EngineError> {
        let (session, snapshots) = load::open(bundle, model.vocab().eos().0, spec)?;
        let limits = Limits {
            cells: spec.context,
            slots: SLOTS,
            // A cancellation waits for one step. After the window has slid, half of the context is free.
            batch: (2 * bundle.graphs.prefill_width).min(bundle.context() / 2),
            spare_outputs: 0,
            reuse: Reuse::Whole,
            is_recurrent: false,
            encodes_from_start: true,
            has_exact_mode: false,
        };
        let mut decoder = Self {
            session,
            vocabulary,
            limits,
            capacity: bundle.context(),
            tokens: Vec::new(),
            evaluated: 0,
            waiting: Vec::new(),
            images_end: 0,
            logits: Vec::new(),
            snapshots,
            image_format: bundle.usable_vision().map(|vision| vision.format),
            next_image: Vec::new(),
        };
        decoder.check()?;
        Ok(decoder)
    }

    /// The canary. A bundle cannot run on the CPU, so there is nothing to compare it with. But an NPU that
    /// only looks ready gives logits that are not numbers, or that do not depend on the prompt.
    fn check(&mut self) -> Result<(), EngineError> {
        let mut prompts =
            ["The capital of France is", "One, two, three,"].map(|text| self.vocabulary.tokenize(text));
        prompts.iter_mut().for_each(|prompt| prompt.truncate(self.limits.batch));
        let mut outputs = Vec::new();
        for prompt in &prompts {
            self.clear()?;
            outputs.push(self.append(prompt)?);
            if self.logits.len() < self.vocabulary.size()
                || !self.logits.iter().all(|logit| logit.is_finite())
            {
                return Err(EngineError::FailedCanary("it did not give a number for every token".into()));
            }
        }
        if outputs[0] == outputs[1] {
            return Err(EngineError::FailedCanary("two prompts gave the same logits".into()));
        }
        if self.snapshots.is_some()
            && let Err(error) = self.check_saving(&prompts[0])
        {
            tracing::warn!("the NPU keeps only its last conversation, because none can be saved: {error}");
            self.snapshots = None;
        }
        self.clear()
    }

    /// A restored sequence must go on as the saved one did. This also measures what a token takes.
    fn check_saving(&mut self, continuation: &[Token]) -> Result<(), EngineError> {
        // This first save goes to the disk, and has only the canary's prompt.
        let folder = self.save_files()?;
        self.snapshots.iter_mut().for_each(|snapshots| snapshots.learn_names(&folder));
        let saved = self.save(0)?;
        let token_bytes = saved.len().div_ceil(self.tokens.len());
        let expected = self.append(continuation)?;
        // Another sequence takes the cells, so that a restore which does nothing cannot pass.
        self.clear()?;
        self.append(continuation)?;
        self.clear()?;
        self.restore(0, &saved)?;
        let actual = self.append(continuation)?;
        let largest = |values: &mut dyn Iterator<Item = f32>| values.map(f32::abs).fold(0.0, f32::max);
        let error = largest(&mut actual.iter().zip(&expected).map(|(actual, expected)| actual - expected));
        if error > 0.02 * largest(&mut expected.iter().copied()) {
            return Err(EngineError::FailedCanary("a restored sequence gave other logits".into()));
        }
        self.snapshots.iter_mut().for_each(|snapshots| snapshots.token_bytes = token_bytes);
        Ok(())
    }

    fn snapshots(&self) -> Result<&Snapshots, EngineError> {
        self.snapshots.as_ref().ok_or(EngineError::CannotMove)
    }

    fn save_files(&mut self) -> Result<Folder, EngineError> {
        let folder = self.snapshots()?.folder().map_err(EngineError::Snapshot)?;
        Ok(self
            .session
            .call(move |generator| generator.dialog().expect(SAVES).save(folder.path()).map(|()| folder))?)
    }

    fn append(&mut self, tokens: &[Token]) -> Result<Vec<f32>, EngineError> {
        self.evaluate(&[Chunk::new(0, self.tokens.len(), tokens.into())])?;
        Ok(self.logits.clone())
    }

    fn clear(&mut self) -> Result<(), EngineError> {
        self.start_over(Vec::new())
    }

    /// Empties Genie's context, and has these tokens wait. They have no image.
    fn start_over(&mut self, tokens: Vec<Token>) -> Result<(), EngineError> {
        self.waiting = Vec::from_iter((!tokens.is_empty()).then(|| Input::Tokens(tokens.clone())));
        self.tokens = tokens;
        self.evaluated = 0;
        Ok(self.session.call(|generator| generator.reset())?)
    }

    /// Has Genie evaluate all that waits. Gives the time that its images took to encode.
    fn flush(&mut self) -> Result<Duration, EngineError> {
        let mut logits = None;
        if let [Input::Tokens(tokens)] = &self.waiting[..]
            && let [token] = tokens[..]
        {
            logits = self.session.answer(token)?;
        }
        let mut encoding = Duration::ZERO;
        if logits.is_none() {
            let length = self.session.call(|generator| Ok(generator.length()))?;
            if length.is_some_and(|length| length != self.evaluated) {
                tracing::warn!("Genie's context is not as expected, so the whole prompt is evaluated again");
                self.start_over(self.tokens.clone())?;
            }
            let began = Instant::now();
            let inputs = std::mem::take(&mut self.waiting);
            self.session.call(|generator| generator.load(inputs))?;
            encoding = began.elapsed();
            logits = self.session.execute()?;
        }
        self.waiting.clear();
        self.evaluated = self.tokens.len();
        self.logits = logits.ok_or(EngineError::BadLogits)?;
        self.logits.truncate(self.vocabulary.size());
        Ok(encoding)
    }
}

impl Decoder for QairtDecoder<'_> {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn vocabulary(&self) -> &dyn Vocabulary {
        &self.vocabulary
    }

    fn start(&mut self, job: &GenerateJob) {
        self.images_end = job.media.spans.last().map_or(0, |span| span.tokens.end);
        let mode = job.power_mode;
        if let Err(error) = self.session.call(move |generator| generator.set_power_mode(mode)) {
            tracing::warn!("the NPU's power mode cannot be set: {error}");
        }
    }

    /// With one slot that cannot be rewound, every edit empties it.
    fn edit(&mut self, _: CacheEdit) -> Result<(), EngineError> {
        self.clear()
    }

    fn evaluate(&mut self, chunks: &[Chunk]) -> Result<(), EngineError> {
        for Chunk { position, tokens, .. } in chunks {
            if self.tokens.len() + tokens.len() > self.capacity {
                self.start_over(window::slide(&self.tokens, self.capacity, self.vocabulary.end_tokens()))?;
            }
            self.tokens.extend(tokens);
            self.waiting.push(Input::Tokens(tokens.clone()));
            if *position >= self.images_end {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn logits(&mut self, _: usize) -> &mut [f32] {
        &mut self.logits
    }

    fn sequence_store(&mut self) -> Option<&mut dyn SequenceStore> {
        (self.snapshots.is_some() && self.waiting.is_empty()).then_some(self)
    }

    fn media_encoder(&mut self) -> Option<&mut dyn MediaEncoder> {
        self.image_format.is_some().then_some(self)
    }
}

impl SequenceStore for QairtDecoder<'_> {
    fn saved_size(&mut self, _: Slot) -> usize {
        self.snapshots.as_ref().map_or(0, |snapshots| snapshots.token_bytes * self.tokens.len())
    }

    fn save(&mut self, _: Slot) -> Result<Vec<u8>, EngineError> {
        let folder = self.save_files()?;
        self.snapshots()?.pack(&folder, &self.tokens).map_err(EngineError::Snapshot)
    }

    fn restore(&mut self, _: Slot, state: &[u8]) -> Result<(), EngineError> {
        let (folder, tokens) = self.snapshots()?.unpack(state).map_err(EngineError::Snapshot)?;
        self.evaluated = tokens.len();
        self.tokens = tokens;
        Ok(self.session.call(move |generator| generator.dialog().expect(SAVES).restore(folder.path()))?)
    }
}

/// Genie encodes the images as it evaluates the prompt, and the engine has no other job to give way to.
impl MediaEncoder for QairtDecoder<'_> {
    fn begin(&mut self, _: Slot, _: &Span, signal: &Signal) -> Result<(), EngineError> {
        let format = self.image_format.ok_or(EngineError::NoProjector)?;
        self.next_image = media::pixels::of(&signal.data, &format);
        Ok(())
    }

    fn poll(&mut self) -> Result<Option<Encoded>, EngineError> {
        Ok(Some(Encoded { time: Duration::ZERO, is_divisible: false }))
    }

    fn append(&mut self, _: Slot, span: &Span, _: Range<usize>) -> Result<Duration, EngineError> {
        self.waiting.push(Input::Image(std::mem::take(&mut self.next_image)));
        // Only their places matter here.
        self.tokens.resize(span.tokens.end, -1);
        if span.tokens.end == self.images_end { self.flush() } else { Ok(Duration::ZERO) }
    }

    fn abandon(&mut self) {
        self.next_image = Vec::new();
    }
}

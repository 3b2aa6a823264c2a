//! The decoder over llama.cpp, for GGUF models.

mod adapters;
mod drafting;
mod media;
mod memory;
mod positions;

use std::{ops::Range, time::Duration};

use self::{
    adapters::Adapters,
    drafting::DraftEngine,
    media::{Encoding, ProjectorThread},
};
pub(crate) use self::{
    memory::{check_draft_model, size},
    positions::Positions,
};
use super::{
    decoder::{
        CacheEdit, Chunk, Decoder, DraftRequest, Drafter, Encoded, Limits, MediaEncoder, Reuse,
        SequenceStore, Slot,
    },
    error::EngineError,
    npu_power::NpuPower,
    vocabulary::{GgufVocabulary, Vocabulary},
};
use crate::{
    shared::{
        ipc::EngineSpec,
        job::{AdapterMix, GenerateJob, Projection, Scope, Signal, Span, Token},
    },
    worker::{
        channel::Reporter,
        llama::{self, Context, Embeddings, GgufModel, Logits, Mark, Row, ThreadPool},
    },
};

pub(crate) struct LlamaDecoder<'model> {
    drafter: Option<DraftEngine<'model>>,
    context: Context<'model>,
    adapters: Adapters<'model>,
    /// For each chunk of the last step that had a draft: its slot, its position, and the mark that undoes it.
    marks: Vec<(Slot, usize, Mark)>,
    projector: Option<ProjectorThread>,
    /// The span that the projector is at work on, and then what it has made of it.
    encoding: Option<Encoding>,
    embeddings: Option<Embeddings>,
    /// What follows the span that was last appended, if that ended its prompt.
    span_logits: Vec<f32>,
    is_on_cpu: bool,
    positions: Vec<Positions>,
    limits: Limits,
    power: NpuPower,
    vocabulary: GgufVocabulary<'model>,
}

impl<'model> LlamaDecoder<'model> {
    pub(super) fn new(
        model: &'model GgufModel,
        vocabulary: GgufVocabulary<'model>,
        draft_model: Option<&'model GgufModel>,
        spec: &EngineSpec,
    ) -> Result<Self, EngineError> {
        let shape = memory::shape(spec.context, spec.slots, &spec.lane, spec.settings.cache_type);
        let adapters = Adapters::load(model, spec)?;
        let mut context = Context::new(model, shape, ThreadPool::new(spec.threads, &spec.cpus)?)?;
        // Another device may go on with the logits, and a suppressed token may have the highest.
        if spec.lane.is_cpu() && vocabulary.suppressed_tokens().is_empty() {
            context.allow_shortlist();
        }
        let limits = Limits {
            cells: spec.context,
            slots: spec.slots,
            batch: shape.batch,
            spare_outputs: shape.outputs - spec.slots,
            reuse: if model.can_rewind() { Reuse::AnyPrefix } else { Reuse::Whole },
            is_recurrent: model.has_recurrence(),
            encodes_from_start: false,
            has_exact_mode: spec.lane.is_cpu() && model.has_inexact_weights(),
        };
        let drafter = |draft| DraftEngine::new(&context, draft_model.unwrap_or(model), draft, spec);
        let drafter = spec.draft_model.as_ref().map(drafter).transpose().map_err(EngineError::DraftModel)?;
        let positions = vec![Positions::default(); spec.slots];
        Ok(Self {
            drafter,
            context,
            adapters,
            marks: Vec::new(),
            projector: None,
            encoding: None,
            embeddings: None,
            span_logits: Vec::new(),
            is_on_cpu: spec.lane.is_cpu(),
            positions,
            limits,
            vocabulary,
            power: NpuPower::new(spec),
        })
    }

    /// Lets it take images or sounds.
    pub(super) fn load_projector(
        &mut self,
        model: &'static GgufModel,
        projection: &Projection,
        spec: &EngineSpec,
        reporter: &Reporter,
    ) -> Result<(), EngineError> {
        let projector = ProjectorThread::start(model, projection, spec, reporter);
        self.projector = Some(projector.map_err(EngineError::Projector)?);
        Ok(())
    }

    /// How many of its threads compute a step of one token.
    pub(super) fn set_decode_threads(&mut self, threads: usize) {
        self.context.set_decode_threads(threads);
    }

    /// Lowers [`Limits::batch`], but not below the slots.
    pub(super) fn limit_batch(&mut self, tokens: usize) {
        self.limits.batch = tokens.clamp(self.limits.slots, self.limits.batch);
    }

    /// The operations that its accelerators leave to the CPU.
    pub(super) fn fallbacks(&mut self) -> Result<Vec<String>, EngineError> {
        Ok(self.context.fallbacks()?)
    }
}

impl Decoder for LlamaDecoder<'_> {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn vocabulary(&self) -> &dyn Vocabulary {
        &self.vocabulary
    }

    fn start(&mut self, job: &GenerateJob) {
        self.power.set(job.power_mode);
    }

    fn set_exact(&mut self, is_exact: bool) {
        self.context.is_exact = is_exact;
    }

    fn set_adapters(&mut self, mix: &AdapterMix) {
        self.adapters.apply(mix, &mut self.context);
    }

    fn scope(&self, job: &GenerateJob) -> Scope {
        self.adapters.scope(&job.adapters, job.scope)
    }

    fn edit(&mut self, edit: CacheEdit) -> Result<(), EngineError> {
        let (CacheEdit::Truncate { slot, length }
        | CacheEdit::Share { from: slot, length, .. }
        | CacheEdit::Undo { slot, length }) = edit;
        let position = self.positions[slot].after(length);
        let mut kept = 0;
        match edit {
            CacheEdit::Truncate { .. } => {
                self.context.truncate(slot, position)?;
                self.positions[slot] = self.positions[slot].cut(length);
            }
            CacheEdit::Share { to, .. } => {
                self.context.share(slot, to, position)?;
                self.positions[to] = self.positions[slot].cut(length);
            }
            CacheEdit::Undo { .. } => {
                let (_, start, mark) = self.marks.iter().find(|mark| mark.0 == slot).expect("it had a draft");
                self.context.undo(slot, position, mark)?;
                kept = length - start;
            }
        }
        if let Some(drafter) = &mut self.drafter {
            drafter.edit(edit, position, kept);
        }
        Ok(())
    }

    fn evaluate(&mut self, chunks: &[Chunk]) -> Result<(), EngineError> {
        self.marks.clear();
        for chunk in chunks.iter().filter(|chunk| chunk.has_draft) {
            self.marks.push((chunk.slot, chunk.position, self.context.mark(chunk.slot)?));
        }
        let rows = chunks.iter().flat_map(|chunk| {
            let first = self.positions[chunk.slot].after(chunk.position);
            chunk.tokens.iter().enumerate().map(move |(index, &token)| Row {
                token,
                sequence: chunk.slot,
                position: first + index,
                wants_logits: index + chunk.outputs >= chunk.tokens.len(),
            })
        });
        let rows = Vec::from_iter(rows);
        let is_greedy = chunks.iter().all(|chunk| chunk.outputs == 0 || chunk.is_greedy);
        self.context.decode(&rows, if is_greedy { Logits::Highest } else { Logits::All })?;
        if let Some(DraftEngine::Head { head, is_following: true }) = &mut self.drafter {
            head.follow(&mut self.context);
        }
        Ok(())
    }

    fn logits(&mut self, output: usize) -> &mut [f32] {
        self.context.logits(output)
    }

    /// llama.cpp empties a recurrent state by multiplying it by zero, too.
    fn keeps_sequences_apart(&self) -> bool {
        self.is_on_cpu && !self.limits.is_recurrent && llama::computes_all_attention()
    }

    fn sequence_store(&mut self) -> Option<&mut dyn SequenceStore> {
        Some(self)
    }

    fn drafter(&mut self) -> Option<&mut dyn Drafter> {
        Some(self)
    }

    fn media_encoder(&mut self) -> Option<&mut dyn MediaEncoder> {
        Some(self)
    }
}

impl Drafter for LlamaDecoder<'_> {
    fn set_in_use(&mut self, is_in_use: bool) {
        if let Some(DraftEngine::Head { is_following, .. }) = &mut self.drafter {
            *is_following = is_in_use;
        }
    }

    fn draft(&mut self, requests: &[DraftRequest]) -> Vec<Option<Vec<Token>>> {
        let Some(drafter) = &mut self.drafter else { return vec![None; requests.len()] };
        let known = 0..self.vocabulary.size() as Token;
        let cut = |draft: Vec<Token>| draft.into_iter().take_while(|token| known.contains(token)).collect();
        drafter.draft(requests, &self.positions).into_iter().map(|draft| draft.map(cut)).collect()
    }
}

impl MediaEncoder for LlamaDecoder<'_> {
    fn begin(&mut self, slot: Slot, span: &Span, signal: &Signal) -> Result<(), EngineError> {
        if signal.is_encoded {
            self.encoding = None;
            self.embeddings = Some(self.context.prompt_of_vectors(&signal.samples(), span.tokens.len()));
            return Ok(());
        }
        let projector = self.projector.as_ref().ok_or(EngineError::NoProjector)?;
        let position = self.positions[slot].after(span.tokens.start);
        self.encoding = Some(projector.begin(signal, span.piece, position));
        Ok(())
    }

    fn poll(&mut self) -> Result<Option<Encoded>, EngineError> {
        let Some(encoding) = &self.encoding else {
            // The span that was begun needed no encoder.
            return Ok(Some(Encoded { time: Duration::ZERO, is_divisible: true }));
        };
        let Some((embeddings, time)) = encoding.poll().map_err(EngineError::Projector)? else {
            return Ok(None);
        };
        Ok(Some(Encoded { time, is_divisible: self.embeddings.insert(embeddings).is_causal }))
    }

    fn append(&mut self, slot: Slot, span: &Span, part: Range<usize>) -> Result<Duration, EngineError> {
        let embeddings = self.embeddings.as_ref().expect("the span is encoded");
        let start = span.tokens.start;
        self.span_logits = self.context.append(embeddings, part.start - start..part.end - start, slot)?;
        if part.end == span.tokens.end {
            self.positions[slot].push(span.tokens.clone(), embeddings.next_position);
        }
        Ok(Duration::ZERO)
    }

    fn span_logits(&mut self) -> &mut [f32] {
        &mut self.span_logits
    }

    fn abandon(&mut self) {
        self.encoding = None;
        self.embeddings = None;
    }
}

impl SequenceStore for LlamaDecoder<'_> {
    fn saved_size(&mut self, slot: Slot) -> usize {
        self.context.saved_size(slot) + self.positions[slot].trailer().len()
    }

    fn save(&mut self, slot: Slot) -> Result<Vec<u8>, EngineError> {
        let mut saved = self.context.save(slot)?;
        let trailer = self.positions[slot].trailer();
        saved.reserve_exact(trailer.len());
        saved.extend(trailer);
        Ok(saved)
    }

    fn restore(&mut self, slot: Slot, saved: &[u8]) -> Result<(), EngineError> {
        let (state, positions) = Positions::detach(saved).ok_or(EngineError::NotASequence)?;
        self.positions[slot] = positions;
        Ok(self.context.restore(slot, state)?)
    }
}

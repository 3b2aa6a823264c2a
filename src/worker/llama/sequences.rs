//! The sequences in a context's cache: cutting, sharing, saving and restoring them.

use llama_cpp_sys_2 as sys;

use super::{Context, LlamaError, layout, log};

/// llama.cpp's flags for all of a sequence's state, and for the part that cannot be cut short.
const WHOLE: sys::llama_state_seq_flags = 0;
const PARTIAL: sys::llama_state_seq_flags = 1;

/// What takes a sequence back over the last few tokens. Only a recurrent model needs a copy of its
/// state for that: a window forgets nothing before the next batch.
pub(crate) struct Mark(Option<Vec<u8>>);

impl Context<'_> {
    /// Forgets all of a sequence that is at `position` or later.
    pub(crate) fn truncate(&mut self, sequence: usize, position: usize) -> Result<(), LlamaError> {
        let sequence = self.sequence_id(sequence);
        // SAFETY: the sequence id is in range.
        let done =
            unsafe { sys::llama_memory_seq_rm(self.memory(), sequence, position as sys::llama_pos, -1) };
        done.then_some(()).ok_or_else(|| LlamaError("this model's cache cannot be cut short".into()))
    }

    pub(crate) fn mark(&mut self, sequence: usize) -> Result<Mark, LlamaError> {
        self.model.has_recurrence().then(|| self.state(sequence, PARTIAL)).transpose().map(Mark)
    }

    /// Cuts a sequence back to `position`, which for a recurrent model is where it was marked.
    pub(crate) fn undo(&mut self, sequence: usize, position: usize, mark: &Mark) -> Result<(), LlamaError> {
        if let Some(state) = &mark.0 {
            self.set_state(sequence, state, PARTIAL)?;
        }
        self.truncate(sequence, position)
    }

    /// Gives the empty sequence `to` what `from` has before `position`. Of a model that cannot
    /// rewind, that must be all.
    pub(crate) fn share(&mut self, from: usize, to: usize, position: usize) -> Result<(), LlamaError> {
        // A window's cache would fill up: it never reuses a cell that two sequences hold.
        if self.model.has_window() {
            return self.state(from, WHOLE).and_then(|state| self.set_state(to, &state, WHOLE));
        }
        let from = self.sequence_id(from);
        let to = self.sequence_id(to);
        // SAFETY: both ids are in range, and a unified cache allows a partial copy.
        unsafe { sys::llama_memory_seq_cp(self.memory(), from, to, 0, position as sys::llama_pos) };
        Ok(())
    }

    /// The bytes that [`Self::save`] would give.
    pub(crate) fn saved_size(&mut self, sequence: usize) -> usize {
        self.state_size(sequence, WHOLE)
    }

    /// A sequence's state, which any context of the same model can restore. All have one stream of
    /// cells, and V travels as flash attention lays it out.
    pub(crate) fn save(&mut self, sequence: usize) -> Result<Vec<u8>, LlamaError> {
        self.state(sequence, WHOLE).map(|state| layout::convert(state, false))
    }

    /// Gives a saved state to an empty sequence.
    pub(crate) fn restore(&mut self, sequence: usize, state: &[u8]) -> Result<(), LlamaError> {
        if self.shape.flash_attention {
            self.set_state(sequence, state, WHOLE)
        } else {
            self.set_state(sequence, &layout::convert(state.into(), true), WHOLE)
        }
    }

    fn state_size(&mut self, sequence: usize, flags: sys::llama_state_seq_flags) -> usize {
        // SAFETY: the sequence id is in range.
        unsafe { sys::llama_state_seq_get_size_ext(self.raw.as_ptr(), self.sequence_id(sequence), flags) }
    }

    fn state(&mut self, sequence: usize, flags: sys::llama_state_seq_flags) -> Result<Vec<u8>, LlamaError> {
        let mut state = vec![0; self.state_size(sequence, flags)];
        let raw = self.raw.as_ptr();
        let sequence = self.sequence_id(sequence);
        // SAFETY: the sequence id is in range, and the length is the buffer's.
        log::explained(|| unsafe {
            let written =
                sys::llama_state_seq_get_data_ext(raw, state.as_mut_ptr(), state.len(), sequence, flags);
            (written > 0).then_some(state)
        })
    }

    fn set_state(
        &mut self,
        sequence: usize,
        state: &[u8],
        flags: sys::llama_state_seq_flags,
    ) -> Result<(), LlamaError> {
        let raw = self.raw.as_ptr();
        let sequence = self.sequence_id(sequence);
        // SAFETY: as above. llama.cpp checks the state itself.
        log::explained(|| unsafe {
            (sys::llama_state_seq_set_data_ext(raw, state.as_ptr(), state.len(), sequence, flags) > 0)
                .then_some(())
        })
    }

    fn memory(&mut self) -> sys::llama_memory_t {
        // SAFETY: the context is alive.
        unsafe { sys::llama_get_memory(self.raw.as_ptr()) }
    }
}

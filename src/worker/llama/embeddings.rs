//! What a projector has made of a piece of an image or a sound, and how that gets into a sequence.

use std::ops::Range;

use llama_cpp_sys_2 as sys;

use super::{Context, LlamaError, log};

/// One vector for each of the piece's tokens.
pub(crate) struct Embeddings {
    pub(super) values: Vec<f32>,
    /// A model that does not number an image by rows and columns reads only the first of each four.
    pub(super) positions: Vec<[sys::llama_pos; 4]>,
    /// The position of the token that follows them.
    pub next_position: usize,
    /// If not, they all attend to each other, and must be appended together.
    pub is_causal: bool,
}

impl Context<'_> {
    /// Appends some of the embeddings to a sequence that has those before them.
    pub(crate) fn append(
        &mut self,
        embeddings: &Embeddings,
        part: Range<usize>,
        sequence: usize,
    ) -> Result<(), LlamaError> {
        self.last_batch.clear();
        self.outputs.clear();
        let width = embeddings.values.len() / embeddings.positions.len();
        let rows = Vec::from_iter(embeddings.values.chunks(width).zip(&embeddings.positions));
        let (context, sequence) = (self.raw.as_ptr(), self.sequence_id(sequence));
        // SAFETY: the context is alive, and the batch is freed after its last use. llama.cpp copies each row,
        // and checks its width.
        let evaluate = |rows: &[(&[f32], &[sys::llama_pos; 4])]| unsafe {
            let batch = sys::llama_batch_ext_init(context);
            let is_filled = rows.iter().all(|(values, position)| {
                let row = sys::llama_embd { data: values.as_ptr(), n_rows: 1, n_embd: width };
                let index = sys::llama_batch_ext_add_embd(batch, sequence, row);
                index >= 0 && sys::llama_batch_ext_set_pos(batch, index, position.as_ptr())
            });
            if !embeddings.is_causal {
                sys::llama_set_causal_attn(context, false);
            }
            let is_done =
                is_filled && sys::llama_process(context, sys::LLAMA_PROCESS_TYPE_DECODE, batch) == 0;
            sys::llama_synchronize(context);
            if !embeddings.is_causal {
                sys::llama_set_causal_attn(context, true);
            }
            sys::llama_batch_ext_free(batch);
            is_done.then_some(())
        };
        self.computing(|| log::explained(|| rows[part].chunks(self.shape.batch).try_for_each(evaluate)))
    }
}

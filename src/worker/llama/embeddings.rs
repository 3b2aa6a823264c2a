//! What a projector has made of a piece of an image or a sound, and how that gets into a sequence.

use std::{iter, ops::Range, slice};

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
    /// Whether they end their prompt, so that the logits after the last are wanted.
    pub(super) ends_prompt: bool,
}

impl Context<'_> {
    /// A whole prompt of `count` vectors that a client gave. A model that takes further values with an image's
    /// vectors, as Qwen3-VL does, gets zeros for those, as it does with a token.
    pub(crate) fn prompt_of_vectors(&self, values: &[f32], count: usize) -> Embeddings {
        // SAFETY: the model is alive.
        let width = unsafe { sys::llama_model_n_embd_inp(self.model.as_ptr()) } as usize;
        let rows = values.chunks(values.len() / count);
        Embeddings {
            values: rows.flat_map(|row| row.iter().copied().chain(iter::repeat(0.0)).take(width)).collect(),
            positions: (0..count as sys::llama_pos)
                .map(|position| [position, position, position, 0])
                .collect(),
            next_position: count,
            is_causal: true,
            ends_prompt: true,
        }
    }

    /// Appends some of the embeddings to a sequence that has those before them. If that ends a prompt, it gives
    /// the logits that follow, and otherwise none.
    pub(crate) fn append(
        &mut self,
        embeddings: &Embeddings,
        part: Range<usize>,
        sequence: usize,
    ) -> Result<Vec<f32>, LlamaError> {
        self.last_batch.clear();
        self.outputs.clear();
        let width = embeddings.values.len() / embeddings.positions.len();
        let rows = Vec::from_iter(embeddings.values.chunks(width).zip(&embeddings.positions));
        let (context, sequence) = (self.raw.as_ptr(), self.sequence_id(sequence));
        let wants_logits = embeddings.ends_prompt && part.end == rows.len();
        // SAFETY: the context is alive, and the batch is freed after its last use. llama.cpp copies each row,
        // and checks its width.
        let evaluate = |rows: &[(&[f32], &[sys::llama_pos; 4])]| unsafe {
            let batch = sys::llama_batch_ext_init(context);
            let is_filled = rows.iter().all(|(values, position)| {
                let row = sys::llama_embd { data: values.as_ptr(), n_rows: 1, n_embd: width };
                let index = sys::llama_batch_ext_add_embd(batch, sequence, row);
                index >= 0 && sys::llama_batch_ext_set_pos(batch, index, position.as_ptr())
            });
            if is_filled && wants_logits {
                sys::llama_batch_ext_set_output_logits(batch, rows.len() as i32 - 1, true);
            }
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
        self.computing(|| log::explained(|| rows[part].chunks(self.shape.batch).try_for_each(evaluate)))?;
        if !wants_logits {
            return Ok(Vec::new());
        }
        // SAFETY: the context is alive, and a row of logits has one for each token.
        log::explained_or("the model gave no logits", || unsafe {
            let logits = sys::llama_get_logits_ith(context, -1);
            (!logits.is_null()).then(|| slice::from_raw_parts(logits, self.model.n_vocab() as usize).to_vec())
        })
    }
}

//! A model's encoder of images and sounds, through llama.cpp's mtmd.

use std::{
    path::Path,
    ptr::{self, NonNull},
    slice,
    sync::Mutex,
};

use llama_cpp_2::gguf::GgufContext;
use llama_cpp_sys_2 as sys;

use super::{
    Embeddings, GgufModel, LlamaError, ThreadPool, device,
    error::c_string,
    hook::{self, Computation},
    init::init,
    log, pause, shim,
};
use crate::shared::{
    device::Lane,
    job::{Projection, Signal, Token},
};

/// mtmd measures its buffers with no larger an image.
const MOST_TOKENS: u32 = 46 * 46;

/// The limits that a projector gets, and the memory that it takes within them.
pub(crate) struct Footprint {
    pub projection: Projection,
    pub bytes: u64,
}

impl Footprint {
    /// Allocates none of it.
    pub(crate) fn measure(path: &Path, max_pixels: u32, flash_attention: bool) -> Result<Self, LlamaError> {
        init()?;
        let c_path = c_string(path)?;
        let usage = |image_max_tokens| {
            let mut params = sys::mtmd_context_params { image_max_tokens, warmup: true, ..cpu_params() };
            if !flash_attention {
                params.flash_attn_type = sys::LLAMA_FLASH_ATTN_TYPE_DISABLED;
            }
            log::explained(|| {
                let mut usage = Usage::default();
                let Usage { bytes, max_tokens, needs_one_batch } = &mut usage;
                // SAFETY: every pointer outlives the call.
                let measure = |sink| unsafe {
                    shim::snapserve_projector_usage(
                        c_path.as_ptr(),
                        &params,
                        bytes,
                        max_tokens,
                        needs_one_batch,
                        sink,
                    )
                };
                shim::call(measure).ok()?;
                (usage.bytes > 0).then_some(usage)
            })
        };
        let own = usage(-1)?;
        // The CPU's batch is the smallest, and a prompt must be the same on every device.
        let batch = own.needs_one_batch.then(|| Lane::default().batch() as u32);
        let limits =
            [own.max_tokens.try_into().ok(), batch, pixels_per_token(path).map(|pixels| max_pixels / pixels)];
        let max_tokens = limits.into_iter().flatten().fold(MOST_TOKENS, u32::min).max(1);
        let bytes = usage(max_tokens as i32)?.bytes as u64;
        Ok(Self { projection: Projection { path: path.into(), max_pixels, max_tokens }, bytes })
    }
}

/// What mtmd says of a projector that it has not loaded.
#[derive(Default)]
struct Usage {
    /// It is 0 if the file cannot be loaded.
    bytes: usize,
    /// It is negative if the projector sets no limit.
    max_tokens: i32,
    /// Whether an image's tokens all attend to each other.
    needs_one_batch: bool,
}

/// Where the file does not say how many patches make a token, it is two by two, as in most.
fn pixels_per_token(path: &Path) -> Option<u32> {
    let file = GgufContext::from_file(path)?;
    let number = |key: &str| {
        let index = file.find_key(&format!("clip.vision.{key}"));
        (index >= 0 && file.kv_type(index) == sys::GGUF_TYPE_UINT32).then(|| file.val_u32(index))
    };
    let merge = number("projector.scale_factor").or(number("spatial_merge_size")).unwrap_or(2);
    number("patch_size")?.checked_mul(merge)?.checked_pow(2).filter(|&pixels| pixels > 0)
}

fn cpu_params() -> sys::mtmd_context_params {
    // SAFETY: a plain constructor.
    let default = unsafe { sys::mtmd_context_params_default() };
    sys::mtmd_context_params { use_gpu: false, print_timings: false, warmup: false, ..default }
}

pub(crate) struct Projector<'model> {
    raw: NonNull<sys::mtmd_context>,
    pub max_pixels: u32,
    model: &'model GgufModel,
    /// Without them it can only cut media into pieces.
    has_weights: bool,
}

impl<'model> Projector<'model> {
    pub(crate) fn load(
        model: &'model GgufModel,
        projection: &Projection,
        lane: &Lane,
        threads: usize,
    ) -> Result<Self, LlamaError> {
        let device = lane.accelerators.first().map(device::find).transpose()?.unwrap_or(ptr::null_mut());
        // The warm-up allocates the buffers now, and finds out whether the device has flash attention.
        let params = sys::mtmd_context_params {
            device,
            n_threads: threads as i32,
            warmup: true,
            cb_eval: Some(pause::between_nodes),
            ..cpu_params()
        };
        Self::open(model, projection, params, true)
    }

    /// Keeps no weights. It can cut media into pieces, but not encode them.
    pub(crate) fn describe(model: &'model GgufModel, projection: &Projection) -> Result<Self, LlamaError> {
        static DEVICE: Mutex<()> = Mutex::new(());
        let _guard = DEVICE.lock();
        // SAFETY: a model is open, so ggml has its CPU. The lock keeps other threads from the device's statics.
        let device = unsafe { shim::snapserve_hollow_device() };
        Self::open(model, projection, sys::mtmd_context_params { device, ..cpu_params() }, false)
    }

    fn open(
        model: &'model GgufModel,
        projection: &Projection,
        mut params: sys::mtmd_context_params,
        has_weights: bool,
    ) -> Result<Self, LlamaError> {
        params.use_gpu = !params.device.is_null();
        params.image_max_tokens = projection.max_tokens as i32;
        let path = c_string(&projection.path)?;
        // SAFETY: the path outlives the call, and the model the projector. mtmd catches its exceptions.
        let open =
            || NonNull::new(unsafe { sys::mtmd_init_from_file(path.as_ptr(), model.as_ptr(), params) });
        Ok(Self { raw: log::explained(open)?, max_pixels: projection.max_pixels, model, has_weights })
    }

    pub(crate) fn sees(&self) -> bool {
        // SAFETY: the projector is alive.
        unsafe { sys::mtmd_support_vision(self.raw.as_ptr()) }
    }

    /// The rate of the audio that it takes, in hertz, if it takes any.
    pub(crate) fn sample_rate(&self) -> Option<u32> {
        // SAFETY: the projector is alive.
        unsafe { sys::mtmd_get_audio_sample_rate(self.raw.as_ptr()) }.try_into().ok()
    }

    /// The pieces of an image of this size. They cannot be encoded.
    pub(crate) fn outline(&self, (width, height): (u32, u32)) -> Result<Pieces, LlamaError> {
        // SAFETY: mtmd takes a null for the pixels, and the bitmap is new.
        unsafe { self.cut_bitmap(sys::mtmd_bitmap_init(width, height, ptr::null())) }
    }

    pub(crate) fn cut(&self, signal: &Signal) -> Result<Pieces, LlamaError> {
        // SAFETY: the lengths are the buffers', which mtmd copies. The bitmap is new.
        unsafe {
            self.cut_bitmap(match signal.size {
                Some((width, height)) => {
                    assert_eq!(signal.data.len(), width as usize * height as usize * 3);
                    sys::mtmd_bitmap_init(width, height, signal.data.as_ptr())
                }
                None => {
                    let samples = signal.samples();
                    sys::mtmd_bitmap_init_from_audio(samples.len(), samples.as_ptr())
                }
            })
        }
    }

    /// # Safety
    ///
    /// The bitmap is alive, and is not used again.
    unsafe fn cut_bitmap(&self, bitmap: *mut sys::mtmd_bitmap) -> Result<Pieces, LlamaError> {
        // SAFETY: by the contract.
        log::explained(|| unsafe {
            let pieces = Pieces(sys::mtmd_input_chunks_init());
            let part = sys::mtmd_input_part { text: ptr::null(), bitmap };
            let status =
                sys::mtmd_tokenize_from_parts(self.raw.as_ptr(), pieces.0, &ptr::from_ref(&part), 1, false);
            sys::mtmd_bitmap_free(bitmap);
            (status == 0).then_some(pieces)
        })
    }

    /// Encodes a piece that is media, for a sequence that it is to join at `position`.
    pub(crate) fn encode(
        &mut self,
        pieces: &Pieces,
        index: usize,
        position: usize,
        pool: &ThreadPool,
    ) -> Result<Embeddings, LlamaError> {
        assert!(index < pieces.len() && self.has_weights);
        let raw = self.raw.as_ptr();
        // SAFETY: the index is in range. The encoder's output has one of the model's inputs for each token.
        unsafe {
            let piece = sys::mtmd_input_chunks_get(pieces.0, index);
            let encode = || log::explained(|| (sys::mtmd_encode_chunk(raw, piece) == 0).then_some(()));
            hook::computing(&Computation::on(&pool.threads), encode)?;

            let tokens = sys::mtmd_input_chunk_get_n_tokens(piece);
            let width = sys::llama_model_n_embd_inp(self.model.as_ptr()) as usize;
            let image = sys::mtmd_input_chunk_get_tokens_image(piece);
            let has_grid = sys::mtmd_decode_use_mrope(raw) && !image.is_null();
            let position_of = |token| {
                if !has_grid {
                    return [(position + token) as sys::llama_pos; 4];
                }
                let at = sys::mtmd_image_tokens_get_decoder_pos(image, position as sys::llama_pos, token);
                [at.t, at.y, at.x, at.z].map(|number| number as sys::llama_pos)
            };
            Ok(Embeddings {
                values: slice::from_raw_parts(sys::mtmd_get_output_embd(raw), tokens * width).into(),
                positions: (0..tokens).map(position_of).collect(),
                next_position: position + sys::mtmd_input_chunk_get_n_pos(piece) as usize,
                is_causal: !sys::mtmd_decode_use_non_causal(raw, piece),
                ends_prompt: false,
            })
        }
    }
}

impl Drop for Projector<'_> {
    fn drop(&mut self) {
        // SAFETY: the projector is ours, and nothing uses it after this.
        unsafe { sys::mtmd_free(self.raw.as_ptr()) };
    }
}

/// What one image or sound becomes in a prompt.
pub(crate) struct Pieces(*mut sys::mtmd_input_chunks);

pub(crate) enum Piece<'a> {
    /// The model's markup around and between the others.
    Tokens(&'a [Token]),
    /// This many vectors, from one pass of the encoder.
    Encoded(usize),
}

impl Pieces {
    fn len(&self) -> usize {
        // SAFETY: the list is alive.
        unsafe { sys::mtmd_input_chunks_size(self.0) }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Piece<'_>> {
        // SAFETY: the index is in range, and a piece's tokens live as long as the list.
        (0..self.len()).map(|index| unsafe {
            let piece = sys::mtmd_input_chunks_get(self.0, index);
            let mut length = 0;
            match sys::mtmd_input_chunk_get_tokens_text(piece, &mut length) {
                tokens if tokens.is_null() => Piece::Encoded(sys::mtmd_input_chunk_get_n_tokens(piece)),
                tokens => Piece::Tokens(slice::from_raw_parts(tokens, length)),
            }
        })
    }
}

impl Drop for Pieces {
    fn drop(&mut self) {
        // SAFETY: the list is ours, and nothing uses it after this.
        unsafe { sys::mtmd_input_chunks_free(self.0) };
    }
}

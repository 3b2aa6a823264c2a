//! A model's encoder of images and sounds, through llama.cpp's mtmd.

use std::{
    path::Path,
    ptr::{self, NonNull},
    slice,
    sync::Mutex,
    time::{Duration, Instant},
};

use llama_cpp_2::gguf::GgufContext;
use llama_cpp_sys_2 as sys;

use super::{Context, GgufModel, LlamaError, device, error::c_string, init::init, log, shim};
use crate::shared::{
    device::Lane,
    job::{Projection, Token},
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

/// Decoded media.
pub(crate) enum Signal<'a> {
    /// Rows of RGB. Without the pixels it can be cut into pieces, but not encoded.
    Image { width: u32, height: u32, pixels: Option<&'a [u8]> },
    /// One channel, at the projector's rate.
    Audio(&'a [f32]),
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
        let params =
            sys::mtmd_context_params { device, n_threads: threads as i32, warmup: true, ..cpu_params() };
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

    pub(crate) fn cut(&self, signal: Signal) -> Result<Pieces, LlamaError> {
        // SAFETY: the lengths are the buffers', which mtmd copies. The bitmap is freed after its last use.
        log::explained(|| unsafe {
            let bitmap = match signal {
                Signal::Image { width, height, pixels } => {
                    assert!(pixels.is_none_or(|pixels| pixels.len() == width as usize * height as usize * 3));
                    sys::mtmd_bitmap_init(width, height, pixels.map_or(ptr::null(), <[u8]>::as_ptr))
                }
                Signal::Audio(samples) => sys::mtmd_bitmap_init_from_audio(samples.len(), samples.as_ptr()),
            };
            let pieces = Pieces(sys::mtmd_input_chunks_init());
            let part = sys::mtmd_input_part { text: ptr::null(), bitmap };
            let status =
                sys::mtmd_tokenize_from_parts(self.raw.as_ptr(), pieces.0, &ptr::from_ref(&part), 1, false);
            sys::mtmd_bitmap_free(bitmap);
            (status == 0).then_some(pieces)
        })
    }

    /// Encodes a piece that is media, and appends it to a sequence at `position`. Gives the next
    /// position, and the time that the encoder took.
    pub(crate) fn evaluate(
        &mut self,
        pieces: &Pieces,
        index: usize,
        context: &mut Context,
        sequence: usize,
        position: usize,
    ) -> Result<(usize, Duration), LlamaError> {
        assert!(index < pieces.len() && self.has_weights && ptr::eq(self.model, context.model));
        context.last_batch.clear();
        let raw = self.raw.as_ptr();
        let mut next = 0;
        let began = Instant::now();
        // SAFETY: the index is in range, and the encoder's output lasts until its next pass.
        let encode = || unsafe {
            let piece = sys::mtmd_input_chunks_get(pieces.0, index);
            (sys::mtmd_encode_chunk(raw, piece) == 0).then_some(())?;
            let encoding = began.elapsed();
            let status = sys::mtmd_helper_decode_image_chunk(
                raw,
                context.raw.as_ptr(),
                piece,
                sys::mtmd_get_output_embd(raw),
                position as sys::llama_pos,
                context.sequence_id(sequence),
                context.shape.batch as i32,
                &mut next,
                None,
                ptr::null_mut(),
            );
            sys::llama_synchronize(context.raw.as_ptr());
            (status == 0).then_some((next as usize, encoding))
        };
        context.computing(|| log::explained(encode))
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

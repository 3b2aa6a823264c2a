//! Gives a model its weights from a mapped file, in which they lie as they do in memory.
//!
//! The file has the packed tensors and then the others, each in the model's order and on a cache line.

use std::{
    ffi::{CStr, c_void},
    fmt::Write as _,
    fs::File,
    hint,
    io::{self, Write},
    slice,
};

use llama_cpp_sys_2 as sys;
use memmap2::Mmap;
use snapserve_kernels::Packing;

use super::hook::{self, Storage};

const ALIGNMENT: usize = 64;
/// Written in pieces of this size, a file is cached in huge pages where the system can do that.
const HUGE_PAGE: usize = 2 << 20;

unsafe extern "C" {
    pub(super) fn snapserve_model_tensor(
        model: *const sys::llama_model,
        index: usize,
    ) -> *mut sys::ggml_tensor;
    fn snapserve_model_has_weights(model: *mut sys::llama_model);
    fn snapserve_weights_at(
        start: *const c_void,
        size: usize,
        are_packed: bool,
    ) -> sys::ggml_backend_buffer_t;
}

/// Where each of a model's tensors lies in its file.
pub(super) struct Layout {
    model: *mut sys::llama_model,
    places: Vec<Place>,
    packed_bytes: usize,
    pub bytes: usize,
    /// It differs between any two layouts.
    pub description: String,
}

struct Place {
    tensor: *mut sys::ggml_tensor,
    start: usize,
    size: usize,
}

/// The memory of a model's weights, which must outlive the model.
#[derive(Debug)]
pub(super) struct Mapping {
    buffers: [sys::ggml_backend_buffer_t; 2],
    _memory: Mmap,
}

impl Layout {
    /// `None` if no weight is packed, or if any is neither packed nor a plain tensor of its own.
    ///
    /// # Safety
    ///
    /// The model outlives every use of the layout.
    pub(super) unsafe fn of(model: *mut sys::llama_model) -> Option<Self> {
        let description = format!("packing {}", Packing::VERSION);
        let mut layout = Self { model, places: Vec::new(), packed_bytes: 0, bytes: 0, description };
        // SAFETY: by the contract. The list ends in a null, and a name is a C string.
        unsafe {
            let all = (0..).map(|index| snapserve_model_tensor(model, index));
            let all = Vec::from_iter(all.take_while(|tensor| !tensor.is_null()));
            for storage in [Storage::Packed, Storage::Plain] {
                layout.packed_bytes = layout.bytes;
                for &tensor in all.iter().filter(|&&tensor| hook::storage(&*tensor) == storage) {
                    let sys::ggml_tensor { buffer, type_, ne, name, view_src, .. } = &*tensor;
                    view_src.is_null().then_some(())?;
                    let height = hook::packing(&*tensor).map(Packing::height);
                    _ = write!(
                        layout.description,
                        "{:?}",
                        (CStr::from_ptr(name.as_ptr()), storage, type_, ne, height)
                    );
                    let size = sys::ggml_backend_buffer_get_alloc_size(*buffer, tensor);
                    layout.places.push(Place { tensor, start: layout.bytes, size });
                    layout.bytes += size.next_multiple_of(ALIGNMENT);
                }
            }
            (layout.packed_bytes > 0 && layout.places.len() == all.len()).then_some(layout)
        }
    }

    /// # Safety
    ///
    /// The model has its weights.
    pub(super) unsafe fn write(&self, file: &mut File) -> io::Result<()> {
        let mut page = Vec::with_capacity(HUGE_PAGE);
        for &Place { tensor, size, .. } in &self.places {
            // SAFETY: by the contract.
            let mut rest = unsafe { slice::from_raw_parts((*tensor).data.cast::<u8>(), size) };
            while let Some(piece) =
                rest.split_off(..rest.len().min(HUGE_PAGE - page.len())).filter(|piece| !piece.is_empty())
            {
                page.extend(piece);
                page.resize(page.len().next_multiple_of(ALIGNMENT), 0);
                if page.len() == HUGE_PAGE {
                    file.write_all(&page)?;
                    page.clear();
                }
            }
        }
        file.write_all(&page)
    }

    /// Points the tensors of a model that has no weights into a file that has this layout.
    ///
    /// # Safety
    ///
    /// Nothing changes the file while it is mapped.
    pub(super) unsafe fn map(&self, file: &File) -> io::Result<Mapping> {
        // SAFETY: by the contract. Each tensor lies within its buffer, and nothing writes to weights.
        unsafe {
            let memory = Mmap::map(file)?;
            let (packed, plain) = memory[..self.bytes].split_at(self.packed_bytes);
            let buffers = [(packed, true), (plain, false)].map(|(bytes, are_packed)| {
                snapserve_weights_at(bytes.as_ptr().cast(), bytes.len(), are_packed)
            });
            for &Place { tensor, start, .. } in &self.places {
                (*tensor).buffer = buffers[usize::from(start >= self.packed_bytes)];
                (*tensor).data = memory[start..].as_ptr().cast_mut().cast();
            }
            snapserve_model_has_weights(self.model);
            // A slow disk is waited for now, and not in the first request.
            for byte in packed.iter().step_by(4096) {
                hint::black_box(*byte);
            }
            Ok(Mapping { buffers, _memory: memory })
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        for buffer in self.buffers {
            // SAFETY: the buffer is ours, and its model is gone.
            unsafe { sys::ggml_backend_buffer_free(buffer) };
        }
    }
}

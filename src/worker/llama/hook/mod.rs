//! Has ggml run our kernels, on its own threads. What they do not cover, or is not selected, stays ggml's.

mod node;

use std::{
    ffi::{c_int, c_void},
    ptr, slice,
    sync::{
        OnceLock,
        atomic::{AtomicPtr, AtomicUsize, Ordering},
    },
};

use llama_cpp_sys_2 as sys;
use snapserve_kernels::{Isa, Kernel, Shared, Team};

use self::node::Node;
pub(super) use self::node::{cache_type_id, quant_id};
use super::{LlamaError, init};

#[derive(Debug, Clone)]
pub(crate) struct Selection {
    pub isa: Isa,
    pub kernels: Vec<Kernel>,
}

/// Null, or leaked. Every thread reads it for every operation, so it has no lock.
static SELECTION: AtomicPtr<Selection> = AtomicPtr::new(ptr::null_mut());
/// The address of the buffer type that holds packed weights.
static BUFFER_TYPE: OnceLock<usize> = OnceLock::new();
/// See [`with_tail`].
static TAIL: AtomicUsize = AtomicUsize::new(0);

/// Whether ggml could be hooked: the dynamic build for Windows cannot.
pub(crate) fn is_hooked() -> Result<bool, LlamaError> {
    init().map(|()| BUFFER_TYPE.get().is_some())
}

/// It must not change while weights that were loaded under it are in use: they are packed for it.
pub(crate) fn select(selection: Option<Selection>) {
    SELECTION.store(
        selection.map_or(ptr::null_mut(), |selection| Box::into_raw(selection.into())),
        Ordering::Release,
    );
}

/// Evaluates a batch in which the last `tokens` of each sequence are rounded as if each came alone.
/// No other thread may evaluate meanwhile.
pub(crate) fn with_tail<T>(tokens: usize, evaluate: impl FnOnce() -> T) -> T {
    TAIL.store(tokens, Ordering::Relaxed);
    let result = evaluate();
    TAIL.store(0, Ordering::Relaxed);
    result
}

fn selection() -> Option<&'static Selection> {
    // SAFETY: none is ever freed.
    unsafe { SELECTION.load(Ordering::Acquire).as_ref() }
}

/// The start of `ggml_compute_params`.
#[repr(C)]
struct Params {
    index: c_int,
    threads: c_int,
    work_size: usize,
    work: *mut u8,
    pool: *mut sys::ggml_threadpool,
}

#[repr(C)]
struct Callbacks {
    supports: extern "C" fn(&sys::ggml_tensor) -> bool,
    plan: extern "C" fn(&sys::ggml_tensor, c_int, &mut usize) -> bool,
    compute: unsafe extern "C" fn(&sys::ggml_tensor, &Params) -> bool,
    write: unsafe extern "C" fn(sys::ggml_backend_buffer_t, &sys::ggml_tensor, *const c_void, usize, usize),
    read: unsafe extern "C" fn(sys::ggml_backend_buffer_t, &sys::ggml_tensor, *mut c_void, usize, usize),
}

unsafe extern "C" {
    fn snapserve_hook(callbacks: Callbacks) -> sys::ggml_backend_buffer_type_t;
    fn snapserve_barrier(pool: *mut sys::ggml_threadpool);
}

/// # Safety
///
/// It is called once, after the CPU's backend is loaded and before any model is opened.
pub(super) unsafe fn install() {
    // SAFETY: by the contract. The callbacks are those of hook.cpp.
    let buffer_type = unsafe { snapserve_hook(Callbacks { supports, plan, compute, write, read }) };
    if !buffer_type.is_null() {
        BUFFER_TYPE.get_or_init(|| buffer_type.addr());
    }
}

/// Asked of an operation with an operand in our buffer: first to see whether a weight may go there.
extern "C" fn supports(op: &sys::ggml_tensor) -> bool {
    Node::of(op).is_some()
}

extern "C" fn plan(op: &sys::ggml_tensor, threads: c_int, work: &mut usize) -> bool {
    Node::of(op).map(|node| *work = node.work(threads as usize)).is_some()
}

unsafe extern "C" fn compute(op: &sys::ggml_tensor, params: &Params) -> bool {
    let Some(node) = Node::of(op) else { return false };
    // SAFETY: ggml makes this call on every thread of the pool, between two barriers, with the work
    // buffer that was planned and with every tensor allocated.
    unsafe {
        let (barrier, work) =
            (&|| snapserve_barrier(params.pool), Shared::new(params.work, params.work_size));
        node.compute(&Team { index: params.index as usize, size: params.threads as usize, barrier, work });
    }
    true
}

unsafe extern "C" fn write(
    _: sys::ggml_backend_buffer_t,
    tensor: &sys::ggml_tensor,
    data: *const c_void,
    offset: usize,
    size: usize,
) {
    let packing = node::packing(tensor).expect("only weights that can be packed are let in");
    assert_eq!((offset, size), (0, node::size(tensor)), "weights are written whole");
    // SAFETY: both have that size.
    unsafe {
        packing.pack(
            slice::from_raw_parts(data.cast(), size),
            slice::from_raw_parts_mut(tensor.data.cast(), size),
        )
    };
}

unsafe extern "C" fn read(
    _: sys::ggml_backend_buffer_t,
    tensor: &sys::ggml_tensor,
    data: *mut c_void,
    offset: usize,
    size: usize,
) {
    let (packing, row_bytes) = (node::packing(tensor).expect("it was packed"), tensor.nb[1]);
    // SAFETY: ggml has checked that the tensor is allocated, and that the range is within it.
    let (packed, to) = unsafe { (node::data(tensor), slice::from_raw_parts_mut(data.cast::<u8>(), size)) };
    let rows =
        (offset / row_bytes..(offset + size).div_ceil(row_bytes)).flat_map(|row| packing.row(packed, row));
    to.iter_mut().zip(rows.skip(offset % row_bytes)).for_each(|(to, byte)| *to = byte);
}

//! One operation, run by ggml's CPU backend as it would be in a model: by our kernel if that is
//! selected, and otherwise by ggml's best.

use std::{ffi::c_int, ptr, slice};

use llama_cpp_sys_2 as sys;
use snapserve_kernels::{
    TAPS,
    sample::{AttentionSample, MatmulSample, RecurrentSample, RecurrentShape},
};

use super::{
    LlamaError, ThreadPool, cpu,
    hook::{self, Computation, cache_type_id, quant_id},
};

type Tensor = *mut sys::ggml_tensor;
type SetThreads = unsafe extern "C" fn(sys::ggml_backend_t, c_int);

pub(crate) struct Operation {
    backend: sys::ggml_backend_t,
    context: *mut sys::ggml_context,
    buffers: Vec<sys::ggml_backend_buffer_t>,
    graph: *mut sys::ggml_cgraph,
    pool: ThreadPool,
}

impl Operation {
    pub(crate) fn matmul(sample: &MatmulSample, threads: usize) -> Result<Self, LlamaError> {
        let mut operation = Self::new(threads)?;
        let weights = operation.weights(sample);
        let MatmulSample { columns, tokens, .. } = *sample;
        // SAFETY: the shapes fit, and each tensor is given its own bytes.
        unsafe {
            let Some(mixture) = &sample.mixture else {
                let inputs = operation.tensor(sys::GGML_TYPE_F32, [columns, tokens, 1]);
                let product = sys::ggml_mul_mat(operation.context, weights, inputs);
                operation.place(weights, product, &sample.weights)?;
                return operation.finish(product, &[(inputs, bytes(&sample.inputs))]);
            };
            let inputs = operation
                .tensor(sys::GGML_TYPE_F32, [columns, sample.inputs.len() / columns / tokens, tokens]);
            let choices = operation.tensor(sys::GGML_TYPE_I32, [mixture.choices.len() / tokens, tokens, 1]);
            let product = sys::ggml_mul_mat_id(operation.context, weights, inputs, choices);
            operation.place(weights, product, &sample.weights)?;
            operation.finish(product, &[(inputs, bytes(&sample.inputs)), (choices, bytes(&mixture.choices))])
        }
    }

    /// It includes the making of the windows.
    pub(crate) fn convolution(sample: &RecurrentSample, threads: usize) -> Result<Self, LlamaError> {
        let operation = Self::new(threads)?;
        let context = operation.context;
        let RecurrentShape { sequences, tokens, heads, head_size, .. } = sample.shape;
        let channels = heads * head_size;
        let [earlier, inputs, taps] =
            [[TAPS - 1, channels, sequences], [channels, tokens, sequences], [TAPS, channels, 1]]
                .map(|shape| operation.tensor(sys::GGML_TYPE_F32, shape));
        // SAFETY: as above.
        unsafe {
            let windows = sys::ggml_concat(context, earlier, sys::ggml_transpose(context, inputs), 0);
            let data = [
                (earlier, bytes(&sample.earlier)),
                (inputs, bytes(&sample.values)),
                (taps, bytes(&sample.taps)),
            ];
            operation.finish(sys::ggml_ssm_conv(context, windows, taps), &data)
        }
    }

    pub(crate) fn delta_net(sample: &RecurrentSample, threads: usize) -> Result<Self, LlamaError> {
        let operation = Self::new(threads)?;
        let context = operation.context;
        let RecurrentShape { sequences, tokens, heads, key_heads, head_size, snapshots } = sample.shape;
        let operands = [
            ([head_size, key_heads, tokens], &sample.queries),
            ([head_size, key_heads, tokens], &sample.keys),
            ([head_size, heads, tokens], &sample.values),
            ([1, heads, tokens], &sample.gates),
            ([1, heads, tokens], &sample.betas),
            ([head_size, head_size, heads], &sample.states),
        ];
        // SAFETY: as above.
        unsafe {
            let inputs = operands.map(|(shape, data)| {
                let [a, b, c] = shape.map(|count| count as i64);
                (sys::ggml_new_tensor_4d(context, sys::GGML_TYPE_F32, a, b, c, sequences as i64), bytes(data))
            });
            let [q, k, v, gates, betas, states] = inputs.map(|(tensor, _)| tensor);
            operation.finish(
                sys::ggml_gated_delta_net(context, q, k, v, gates, betas, states, snapshots as i64),
                &inputs,
            )
        }
    }

    pub(crate) fn attention(sample: &AttentionSample, threads: usize) -> Result<Self, LlamaError> {
        let operation = Self::new(threads)?;
        let shape = sample.shape;
        let context = operation.context;
        let cache_type = cache_type_id(shape.cache_type);
        let queries = operation.tensor(sys::GGML_TYPE_F32, [shape.key_size, shape.heads, shape.tokens]);
        let [keys, values] = [shape.key_size, shape.value_size]
            .map(|size| operation.tensor(cache_type, [size, shape.kv_heads, shape.cells]));
        let mask = sample
            .mask
            .as_ref()
            .map(|mask| (operation.tensor(sys::GGML_TYPE_F16, [shape.cells, shape.tokens, 1]), bytes(mask)));
        let sinks = sample
            .sinks
            .as_ref()
            .map(|sinks| (operation.tensor(sys::GGML_TYPE_F32, [shape.heads, 1, 1]), bytes(sinks)));
        let inputs = [(queries, bytes(&sample.queries)), (keys, &sample.keys), (values, &sample.values)];
        let or_null = |input: Option<(Tensor, _)>| input.map_or(ptr::null_mut(), |(tensor, _)| tensor);
        // SAFETY: as above.
        unsafe {
            let [q, k, v] = inputs.map(|(tensor, _)| sys::ggml_permute(context, tensor, 0, 2, 1, 3));
            let attention =
                sys::ggml_flash_attn_ext(context, q, k, v, or_null(mask), shape.scale, 0.0, shape.softcap);
            sys::ggml_flash_attn_ext_add_sinks(attention, or_null(sinks));
            operation.finish(attention, &Vec::from_iter(inputs.into_iter().chain(mask).chain(sinks)))
        }
    }

    pub(crate) fn run(&mut self) -> &[f32] {
        // SAFETY: the graph is whole and allocated, and its result is floats in host memory.
        unsafe {
            let status = hook::computing(&Computation::on(&self.pool.threads), || {
                sys::ggml_backend_graph_compute(self.backend, self.graph)
            });
            assert_eq!(status, sys::GGML_STATUS_SUCCESS);
            let result = sys::ggml_graph_node(self.graph, -1);
            slice::from_raw_parts((*result).data.cast(), sys::ggml_nelements(result) as usize)
        }
    }

    fn new(threads: usize) -> Result<Self, LlamaError> {
        const NODES: usize = 16;
        let pool = ThreadPool::new(threads, &[])?;
        // SAFETY: plain constructors. The type is that of ggml-backend.h.
        unsafe {
            let set_threads: SetThreads = cpu::function(cpu::registry(), c"ggml_backend_set_n_threads")?;
            let backend = sys::ggml_backend_init_by_type(sys::GGML_BACKEND_DEVICE_TYPE_CPU, ptr::null());
            set_threads(backend, threads as c_int);
            let mem_size =
                NODES * sys::ggml_tensor_overhead() + sys::ggml_graph_overhead_custom(NODES, false);
            let context = sys::ggml_init(sys::ggml_init_params {
                mem_size,
                mem_buffer: ptr::null_mut(),
                no_alloc: true,
            });
            Ok(Self {
                backend,
                context,
                pool,
                buffers: Vec::new(),
                graph: sys::ggml_new_graph_custom(context, NODES, false),
            })
        }
    }

    fn tensor(&self, kind: sys::ggml_type, [a, b, c]: [usize; 3]) -> Tensor {
        // SAFETY: the context has room.
        unsafe { sys::ggml_new_tensor_3d(self.context, kind, a as i64, b as i64, c as i64) }
    }

    fn weights(&self, sample: &MatmulSample) -> Tensor {
        let experts = sample.mixture.as_ref().map_or(1, |mixture| mixture.experts);
        self.tensor(quant_id(sample.quant), [sample.columns, sample.rows, experts])
    }

    /// Puts weights in the first kind of buffer that can serve their `user`, as llama.cpp does.
    unsafe fn place(&mut self, weights: Tensor, user: Tensor, data: &[u8]) -> Result<(), LlamaError> {
        // SAFETY: the tensors are the context's, and `new` has loaded the CPU's backend.
        unsafe {
            let cpu = sys::ggml_backend_get_device(self.backend);
            for kind in cpu::extra_buffer_types()?.into_iter().chain([sys::ggml_backend_cpu_buffer_type()]) {
                let empty = self.keep(sys::ggml_backend_buft_alloc_buffer(kind, 0))?;
                (*weights).buffer = empty;
                let serves = sys::ggml_backend_dev_supports_op(cpu, user);
                (*weights).buffer = ptr::null_mut();
                if serves {
                    let buffer = self.keep(sys::ggml_backend_buft_alloc_buffer(
                        kind,
                        sys::ggml_backend_buft_get_alloc_size(kind, weights),
                    ))?;
                    sys::ggml_backend_tensor_alloc(
                        buffer,
                        weights,
                        sys::ggml_backend_buffer_get_base(buffer),
                    );
                    sys::ggml_backend_tensor_set(weights, data.as_ptr().cast(), 0, data.len());
                    break;
                }
            }
            Ok(())
        }
    }

    unsafe fn finish(mut self, result: Tensor, inputs: &[(Tensor, &[u8])]) -> Result<Self, LlamaError> {
        // SAFETY: the tensors are the context's. ggml checks the lengths.
        unsafe {
            sys::ggml_build_forward_expand(self.graph, result);
            self.keep(sys::ggml_backend_alloc_ctx_tensors(self.context, self.backend))?;
            for (tensor, data) in inputs {
                sys::ggml_backend_tensor_set(*tensor, data.as_ptr().cast(), 0, data.len());
            }
        }
        Ok(self)
    }

    fn keep(&mut self, buffer: sys::ggml_backend_buffer_t) -> Result<sys::ggml_backend_buffer_t, LlamaError> {
        self.buffers.push(buffer);
        if buffer.is_null() { Err(LlamaError("out of memory".into())) } else { Ok(buffer) }
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        // SAFETY: all are ours, and ggml takes a null buffer.
        unsafe {
            for &buffer in &self.buffers {
                sys::ggml_backend_buffer_free(buffer);
            }
            sys::ggml_free(self.context);
            sys::ggml_backend_free(self.backend);
        }
    }
}

/// `T` must be a number, which has no padding.
fn bytes<T: Copy>(numbers: &[T]) -> &[u8] {
    // SAFETY: numbers have no padding.
    unsafe { slice::from_raw_parts(numbers.as_ptr().cast(), size_of_val(numbers)) }
}

#[cfg(test)]
mod tests;

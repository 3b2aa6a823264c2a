//! Quantises a GGUF file, with llama.cpp's own choice of type for each tensor.

use std::path::Path;

use llama_cpp_sys_2 as sys;

use super::{LlamaError, error::c_string, init::init, log};

/// The types that need no importance matrix.
const FILE_TYPES: [(&str, sys::llama_ftype); 19] = [
    ("Q4_0", sys::LLAMA_FTYPE_MOSTLY_Q4_0),
    ("Q4_1", sys::LLAMA_FTYPE_MOSTLY_Q4_1),
    ("Q5_0", sys::LLAMA_FTYPE_MOSTLY_Q5_0),
    ("Q5_1", sys::LLAMA_FTYPE_MOSTLY_Q5_1),
    ("Q8_0", sys::LLAMA_FTYPE_MOSTLY_Q8_0),
    ("Q2_K", sys::LLAMA_FTYPE_MOSTLY_Q2_K),
    ("Q3_K_S", sys::LLAMA_FTYPE_MOSTLY_Q3_K_S),
    ("Q3_K_M", sys::LLAMA_FTYPE_MOSTLY_Q3_K_M),
    ("Q3_K_L", sys::LLAMA_FTYPE_MOSTLY_Q3_K_L),
    ("Q4_K_S", sys::LLAMA_FTYPE_MOSTLY_Q4_K_S),
    ("Q4_K_M", sys::LLAMA_FTYPE_MOSTLY_Q4_K_M),
    ("Q5_K_S", sys::LLAMA_FTYPE_MOSTLY_Q5_K_S),
    ("Q5_K_M", sys::LLAMA_FTYPE_MOSTLY_Q5_K_M),
    ("Q6_K", sys::LLAMA_FTYPE_MOSTLY_Q6_K),
    ("IQ4_NL", sys::LLAMA_FTYPE_MOSTLY_IQ4_NL),
    ("IQ4_XS", sys::LLAMA_FTYPE_MOSTLY_IQ4_XS),
    ("F16", sys::LLAMA_FTYPE_MOSTLY_F16),
    ("BF16", sys::LLAMA_FTYPE_MOSTLY_BF16),
    ("F32", sys::LLAMA_FTYPE_ALL_F32),
];

/// Rows are quantised in slabs of this size, so memory does not grow with the model.
const SLAB_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, Copy)]
pub(crate) struct FileType(sys::llama_ftype);

impl FileType {
    pub(crate) fn named(name: &str) -> Option<Self> {
        FILE_TYPES.iter().find(|(known, _)| *known == name).map(|&(_, file_type)| Self(file_type))
    }

    pub(crate) fn names() -> [&'static str; FILE_TYPES.len()] {
        FILE_TYPES.map(|(name, _)| name)
    }

    pub(crate) fn quantize(self, input: &Path, output: &Path) -> Result<(), LlamaError> {
        let input = c_string(input)?;
        let output = c_string(output)?;
        init()?;
        // SAFETY: the strings and parameters outlive the call, which catches its own exceptions.
        log::explained(|| unsafe {
            let mut params = sys::llama_model_quantize_default_params();
            params.ftype = self.0;
            params.max_buf_size = SLAB_BYTES;
            (sys::llama_model_quantize(input.as_ptr(), output.as_ptr(), &params) == 0).then_some(())
        })
    }
}

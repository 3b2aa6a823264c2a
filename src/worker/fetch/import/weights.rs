//! Reads tensors from a safetensors file, row by row and never whole.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
};

use half::{bf16, f16};
use safetensors::{Dtype, tensor::Metadata};

use super::{
    error::cannot_import,
    gguf::{Element, Tensor},
};
use crate::shared::store::{StoreError, error::At};

/// The limit of the safetensors format.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// Which of a tensor's rows are taken, and in what order.
#[derive(Debug, Clone, Copy)]
pub(super) enum Rows {
    All,
    /// All but so many at the start.
    After(u64),
    FirstHalf,
    SecondHalf,
    /// Transformers rotates row `i` of a head with the row half a head on; ggml rotates neighbours.
    RotaryPairs {
        heads: u32,
    },
}

impl Rows {
    /// Runs of source rows, in the order of the output. `None` if `count` rows do not divide so.
    fn runs(self, count: u64) -> Option<Vec<Range<u64>>> {
        let run = match self {
            Self::All => 0..count,
            Self::After(skipped) => skipped.min(count)..count,
            Self::FirstHalf => 0..count / 2,
            Self::SecondHalf => count / 2..count,
            Self::RotaryPairs { heads } => {
                let head = count / u64::from(heads);
                let source = |row: u64| row / head * head + row % 2 * (head / 2) + row % head / 2;
                let runs = (0..count).map(source).map(|row| row..row + 1);
                return count.is_multiple_of(2 * u64::from(heads)).then(|| runs.collect());
            }
        };
        Some(vec![run])
    }
}

pub(super) struct Weights {
    path: PathBuf,
    file: Rc<File>,
    header: Metadata,
    data_start: u64,
}

impl Weights {
    pub(super) fn open(path: &Path) -> Result<Self, StoreError> {
        let mut file = File::open(path).at(path)?;
        let size = file.metadata().at(path)?.len();
        let mut length = [0; 8];
        file.read_exact(&mut length).at(path)?;
        let length = u64::from_le_bytes(length);
        if length > MAX_HEADER_BYTES.min(size) {
            return Err("it is not a safetensors file; a clone without Git LFS holds only pointers").at(path);
        }
        let header: Metadata = serde_json::from_reader(io::BufReader::new((&file).take(length))).at(path)?;
        let data_start = 8 + length;
        let expected = data_start.saturating_add(header.data_len() as u64);
        if size != expected {
            return Err(format!("it has {size} bytes, and its header describes {expected}")).at(path);
        }
        Ok(Self { path: path.into(), file: Rc::new(file), header, data_start })
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.header.offset_keys()
    }

    /// Matrices keep their type, unless an `element` is given. Vectors become F32, which ggml's norms and biases need.
    /// The `offset` is added to every number.
    pub(super) fn tensor(
        &self,
        source: &str,
        name: String,
        rows: Rows,
        element: Option<Element>,
        offset: f32,
    ) -> Result<Tensor, StoreError> {
        let info = self.header.info(source).expect("the name is one of `names`");
        let stored = match info.dtype {
            Dtype::F32 => Element::F32,
            Dtype::F16 => Element::F16,
            Dtype::BF16 => Element::Bf16,
            other => return Err(cannot_import(format!("the tensor `{source}` of type {other}"))),
        };
        let mut shape: Vec<u64> = info.shape.iter().map(|&size| size as u64).collect();
        // A mixture's experts are matrices, one after another.
        let (matrices, axis) = if shape.len() == 3 { (shape[0], 1) } else { (1, 0) };
        let runs = shape.get(axis).and_then(|&count| rows.runs(count));
        let runs = runs.ok_or(format!("`{source}` has the wrong shape, {shape:?}")).at(&self.path)?;
        let count = shape[axis];
        shape[axis] = runs.iter().map(|run| run.end - run.start).sum();

        let element = if shape.len() == 1 { Element::F32 } else { element.unwrap_or(stored) };
        let row_bytes = shape[axis + 1..].iter().product::<u64>() * stored.bytes();
        let file = self.file.clone();
        let start = self.data_start + info.data_offsets.0 as u64;
        let write_data = Box::new(move |out: &mut dyn Write| {
            (0..matrices).flat_map(|matrix| runs.iter().map(move |run| (matrix, run))).try_for_each(
                |(matrix, run)| {
                    (&*file).seek(SeekFrom::Start(start + (matrix * count + run.start) * row_bytes))?;
                    let mut data = (&*file).take((run.end - run.start) * row_bytes);
                    if element == stored && offset == 0.0 {
                        io::copy(&mut data, out).map(drop)
                    } else {
                        convert(data, stored, element, offset, out)
                    }
                },
            )
        });
        Ok(Tensor { name, shape, element, write_data })
    }
}

fn convert(
    mut data: impl Read,
    from: Element,
    to: Element,
    offset: f32,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    data.read_to_end(&mut bytes)?;
    bytes.chunks_exact(from.bytes() as usize).try_for_each(|bits| {
        let value = match from {
            Element::F32 => f32::from_le_bytes([bits[0], bits[1], bits[2], bits[3]]),
            Element::F16 => f16::from_le_bytes([bits[0], bits[1]]).to_f32(),
            Element::Bf16 => bf16::from_le_bytes([bits[0], bits[1]]).to_f32(),
        };
        // Adding 0 would lose the sign of a zero.
        let value = if offset == 0.0 { value } else { value + offset };
        match to {
            Element::F32 => out.write_all(&value.to_le_bytes()),
            Element::F16 => out.write_all(&f16::from_f32(value).to_le_bytes()),
            Element::Bf16 => out.write_all(&bf16::from_f32(value).to_le_bytes()),
        }
    })
}

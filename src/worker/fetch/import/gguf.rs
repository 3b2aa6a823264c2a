//! Writes a GGUF file (version 3), one tensor at a time.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use indicatif::ProgressBar;

const ALIGNMENT: u64 = 32;

pub(super) type Metadata = Vec<(String, Value)>;

pub(super) fn metadata<const N: usize>(pairs: [(&str, Value); N]) -> Metadata {
    pairs.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

#[derive(Debug, Clone)]
pub(super) enum Value {
    U8(u8),
    U32(u32),
    I32(i32),
    F32(f32),
    Bool(bool),
    Text(String),
    /// Its values are all of one kind.
    Array(Vec<Value>),
}

impl Value {
    fn kind(&self) -> u32 {
        match self {
            Self::U8(_) => 0,
            Self::U32(_) => 4,
            Self::I32(_) => 5,
            Self::F32(_) => 6,
            Self::Bool(_) => 7,
            Self::Text(_) => 8,
            Self::Array(_) => 9,
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::U8(number) => out.push(*number),
            Self::U32(number) => out.extend(number.to_le_bytes()),
            Self::I32(number) => out.extend(number.to_le_bytes()),
            Self::F32(number) => out.extend(number.to_le_bytes()),
            Self::Bool(flag) => out.push((*flag).into()),
            Self::Text(text) => encode_text(text, out),
            Self::Array(values) => {
                out.extend(values.first().map_or(8, Self::kind).to_le_bytes());
                out.extend((values.len() as u64).to_le_bytes());
                for value in values {
                    value.encode(out);
                }
            }
        }
    }
}

/// The values are ggml's type ids.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Element {
    F32 = 0,
    F16 = 1,
    Bf16 = 30,
}

impl Element {
    pub(super) fn bytes(self) -> u64 {
        if self == Self::F32 { 4 } else { 2 }
    }
}

type WriteData = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()>>;

pub(super) struct Tensor {
    pub name: String,
    /// The outermost dimension first, as in safetensors.
    pub shape: Vec<u64>,
    pub element: Element,
    pub write_data: WriteData,
}

impl Tensor {
    pub(super) fn vector(name: &str, values: Vec<f32>) -> Self {
        Self {
            name: name.into(),
            shape: vec![values.len() as u64],
            element: Element::F32,
            write_data: Box::new(move |out| {
                values.iter().try_for_each(|value| out.write_all(&value.to_le_bytes()))
            }),
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.shape.iter().product::<u64>() * self.element.bytes()
    }
}

pub(super) fn write(
    path: &Path,
    metadata: &Metadata,
    tensors: Vec<Tensor>,
    bar: &ProgressBar,
) -> io::Result<()> {
    let mut header = Vec::from(*b"GGUF");
    header.extend(3_u32.to_le_bytes());
    header.extend((tensors.len() as u64).to_le_bytes());
    header.extend((metadata.len() as u64).to_le_bytes());
    for (key, value) in metadata {
        encode_text(key, &mut header);
        header.extend(value.kind().to_le_bytes());
        value.encode(&mut header);
    }
    let mut offset = 0_u64;
    for tensor in &tensors {
        encode_text(&tensor.name, &mut header);
        header.extend((tensor.shape.len() as u32).to_le_bytes());
        header.extend(tensor.shape.iter().rev().flat_map(|size| size.to_le_bytes()));
        header.extend((tensor.element as u32).to_le_bytes());
        header.extend(offset.to_le_bytes());
        offset += tensor.bytes().next_multiple_of(ALIGNMENT);
    }

    let mut out = BufWriter::with_capacity(1 << 20, File::create(path)?);
    out.write_all(&header)?;
    pad(&mut out, header.len() as u64)?;
    for tensor in tensors {
        let bytes = tensor.bytes();
        (tensor.write_data)(&mut out)?;
        pad(&mut out, bytes)?;
        bar.inc(bytes);
    }
    out.flush()
}

fn encode_text(text: &str, out: &mut Vec<u8>) {
    out.extend((text.len() as u64).to_le_bytes());
    out.extend(text.as_bytes());
}

fn pad(out: &mut impl Write, written: u64) -> io::Result<()> {
    out.write_all(&[0; ALIGNMENT as usize][..(written.next_multiple_of(ALIGNMENT) - written) as usize])
}

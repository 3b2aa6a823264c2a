//! Reads the small values and the tensors' names from a GGUF file's header.
//!
//! llama.cpp's own reader aborts on some damaged files, so the server's process cannot use that.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
};

use serde_json::{Map, Value};

/// A longer text or array, such as a vocabulary, is skipped and reads as null.
const LONGEST: u64 = 256;

pub(crate) struct Header {
    /// An object, by key.
    pub values: Value,
    /// The names of the tensors in this file alone, if it is a part of a split model.
    pub tensors: Vec<String>,
}

impl Header {
    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        let mut input = Input(BufReader::new(File::open(path)?));
        if input.bytes()? != *b"GGUF" || input.u32()? < 2 {
            return Err(malformed());
        }
        let tensor_count = input.u64()?;
        let value_count = input.u64()?;
        let mut values = Map::new();
        for _ in 0..value_count {
            let key = input.text()?;
            let kind = input.u32()?;
            values.insert(key.unwrap_or_default(), input.value(kind)?);
        }
        let mut tensors = Vec::new();
        for _ in 0..tensor_count {
            tensors.extend(input.text()?);
            // The sizes of its dimensions, its type and its offset.
            let dimensions = input.u32()?;
            input.skip(8 * u64::from(dimensions) + 12)?;
        }
        Ok(Self { values: values.into(), tensors })
    }

    pub(crate) fn architecture(&self) -> &str {
        self.values["general.architecture"].as_str().unwrap_or_default()
    }

    /// The value of a key that follows the architecture's name, or null.
    pub(crate) fn setting(&self, key: &str) -> &Value {
        &self.values[format!("{}.{key}", self.architecture())]
    }
}

struct Input(BufReader<File>);

impl Input {
    /// `kind` is GGUF's number for the value's type.
    fn value(&mut self, kind: u32) -> io::Result<Value> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => f32::from_le_bytes(self.bytes()?).into(),
            7 => (self.bytes()? != [0]).into(),
            8 => self.text()?.into(),
            9 => self.array()?,
            10 => self.u64()?.into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => f64::from_le_bytes(self.bytes()?).into(),
            _ => return Err(malformed()),
        })
    }

    fn array(&mut self) -> io::Result<Value> {
        let kind = self.u32()?;
        let count = self.u64()?;
        if kind == 9 {
            return Err(malformed());
        }
        let mut items = (0..count).map(|_| self.value(kind));
        if count > LONGEST {
            items.try_for_each(|item| item.map(drop)).map(|()| Value::Null)
        } else {
            items.collect()
        }
    }

    fn text(&mut self) -> io::Result<Option<String>> {
        let length = self.u64()?;
        if length > LONGEST {
            return self.skip(length).map(|()| None);
        }
        let mut bytes = vec![0; length as usize];
        self.0.read_exact(&mut bytes)?;
        Ok(String::from_utf8(bytes).ok())
    }

    fn skip(&mut self, length: u64) -> io::Result<()> {
        self.0.seek_relative(length.try_into().map_err(|_| malformed())?)
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }
}

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is not a GGUF file")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// One array of two 32-bit integers, and one tensor.
    const FILE: &[u8] = b"GGUF\x03\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\
        \x01\0\0\0\0\0\0\0k\x09\0\0\0\x05\0\0\0\x02\0\0\0\0\0\0\0\x07\0\0\0\xff\xff\xff\xff\
        \x01\0\0\0\0\0\0\0t\x01\0\0\0\x20\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

    fn read(bytes: &[u8]) -> io::Result<Header> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Header::read(file.path())
    }

    #[test]
    fn values_and_names_are_read() {
        let Header { values, tensors } = read(FILE).unwrap();
        assert_eq!((values, tensors), (serde_json::json!({"k": [7, -1]}), vec!["t".into()]));
    }

    proptest! {
        #[test]
        fn a_damaged_header_gives_no_more_than_the_file_holds(at: prop::sample::Index, byte: u8) {
            let mut bytes = FILE.to_vec();
            *at.get_mut(&mut bytes) = byte;
            prop_assert!(read(&bytes).map_or(0, |header| header.tensors.len()) < FILE.len());
        }
    }
}

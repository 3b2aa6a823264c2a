//! Frames on a pipe: a little-endian `u32` length, then that many bytes of postcard.

use std::io::{self, Read};

use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Far above any real frame. Stray text on the pipe reads as a larger length.
const MAX_BYTES: usize = 1 << 28;

pub(crate) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(value, vec![0; 4]).map_err(io::Error::other)?;
    let length = checked(frame.len() - 4)? as u32;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(io::Error::other)
}

/// The body of the next frame.
pub(crate) fn read(pipe: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    pipe.read_exact(&mut length)?;
    let mut body = vec![0; checked(u32::from_le_bytes(length) as usize)?];
    pipe.read_exact(&mut body)?;
    Ok(body)
}

pub(crate) async fn read_async(pipe: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut body = vec![0; checked(pipe.read_u32_le().await? as usize)?];
    pipe.read_exact(&mut body).await?;
    Ok(body)
}

fn checked(length: usize) -> io::Result<usize> {
    if length > MAX_BYTES {
        return Err(io::Error::other(format!("a frame of {length} bytes is too large")));
    }
    Ok(length)
}

//! Downloads a large file over several connections, because a CDN limits the speed of each.
//!
//! The ranges are handed on in order. So what is on disk is always the file's beginning, which can be
//! resumed and has its digest worked out on the way.

use std::{
    collections::VecDeque,
    io::{self, Read},
    ops::Range,
    thread,
};

use indicatif::ProgressBar;
use reqwest::{StatusCode, blocking::Response, header::CONTENT_RANGE};

use super::client::{HubClient, RemoteFile};
use crate::shared::store::StoreError;

/// The bytes of a range. Each connection holds one in memory.
pub(super) const LENGTH: u64 = 16 << 20;
const CONNECTIONS: usize = 6;

/// Gives `append` the file from `start` on. `first` is the hub's answer for the range that begins there.
pub(super) fn download(
    hub: &HubClient,
    file: &RemoteFile,
    (start, first): (u64, Response),
    bar: &ProgressBar,
    mut append: impl FnMut(&[u8]) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    let size = file.size.expect("only a file of a known size is cut into ranges");
    let mut first = Some(first);
    thread::scope(|scope| {
        let mut waiting = (start..size).step_by(LENGTH as usize).map(|start| {
            let range = start..size.min(start + LENGTH);
            let answered = first.take();
            scope.spawn(move || {
                let mut bytes = Vec::new();
                let response = answered.map_or_else(|| hub.get(file, &range), Ok);
                let outcome = response.and_then(|response| {
                    read(response, &range, bar, &mut bytes)
                        .map_err(|error| StoreError::network(&file.url, &error))
                });
                (bytes, outcome)
            })
        });
        let mut running = VecDeque::from_iter(waiting.by_ref().take(CONNECTIONS));
        while let Some(oldest) = running.pop_front() {
            let (bytes, outcome) = oldest.join().expect("a download does not panic");
            append(&bytes)?;
            outcome?;
            running.extend(waiting.next());
        }
        Ok(())
    })
}

/// After an error, `bytes` has what came before it.
fn read(response: Response, range: &Range<u64>, bar: &ProgressBar, bytes: &mut Vec<u8>) -> io::Result<()> {
    let given =
        response.headers().get(CONTENT_RANGE).and_then(|given| given.to_str().ok()).unwrap_or_default();
    if response.status() != StatusCode::PARTIAL_CONTENT
        || !given.starts_with(&format!("bytes {}-", range.start))
    {
        return Err(io::Error::other("the hub answered with another range than was asked for"));
    }
    let length = range.end - range.start;
    bytes.reserve_exact(length as usize);
    bar.wrap_read(response.take(length)).read_to_end(bytes)?;
    if (bytes.len() as u64) < length { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}

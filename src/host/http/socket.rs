//! A stream that gives up on a peer that has stopped reading.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::host::patience;

/// The runtime lets a task make 128 writes in a row, and other connections wait for those.
const LARGEST_WRITE: usize = 64 << 10;

pub(super) struct Socket<S> {
    stream: S,
    patience: Duration,
    /// Runs while a write waits.
    stall: Option<BoxFuture<'static, ()>>,
    has_stalled: bool,
    is_owed_an_answer: bool,
}

impl<S: Unpin> Socket<S> {
    pub(super) fn new(stream: S, patience: Duration) -> Self {
        Self { stream, patience, stall: None, has_stalled: false, is_owed_an_answer: false }
    }

    /// Whether the peer has sent anything since the last write. An idle one has not.
    pub(super) fn is_owed_an_answer(&self) -> bool {
        self.is_owed_an_answer
    }

    pub(super) fn has_stalled(&self) -> bool {
        self.has_stalled
    }

    fn patiently<T>(&mut self, context: &mut Context, progress: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if progress.is_ready() {
            return progress;
        }
        if !self.has_stalled {
            ready!(
                self.stall
                    .get_or_insert_with(|| patience::run_out(self.patience).boxed())
                    .poll_unpin(context)
            );
            self.has_stalled = true;
        }
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.is_owed_an_answer |= buffer.filled().len() > before;
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written =
            Pin::new(&mut self.stream).poll_write(context, &bytes[..bytes.len().min(LARGEST_WRITE)]);
        if written.is_ready() {
            self.stall = None;
            self.is_owed_an_answer = false;
        }
        self.patiently(context, written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.stream).poll_flush(context);
        self.patiently(context, flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let closed = Pin::new(&mut self.stream).poll_shutdown(context);
        self.patiently(context, closed)
    }
}

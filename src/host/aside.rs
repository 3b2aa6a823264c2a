//! Keeps heavy work off the server's one thread, which every stream and `/health` wait for.

use std::{
    panic,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
};

use futures_util::{Stream, StreamExt, stream};
use tokio::{runtime::Handle, sync::Notify, task};
use tracing::Instrument;

/// Runs a computation on another thread.
pub(crate) async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match task::spawn_blocking(work).await.map_err(task::JoinError::try_into_panic) {
        Ok(output) => output,
        Err(Ok(panic)) => panic::resume_unwind(panic),
        // The runtime is ending, and is about to drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Does all that a future does between two waits on another thread. It holds none while it waits.
pub(crate) async fn run<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let bell = Arc::new(Bell::default());
    let mut parked = Parked(Some(Box::pin(future.in_current_span())), Handle::current());
    loop {
        let mut future = parked.0.take().expect("it is put back after each poll");
        let waker = Waker::from(bell.clone());
        let poll = move || match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => Ok(output),
            Poll::Pending => Err(future),
        };
        match compute(poll).await {
            Ok(output) => return output,
            Err(future) => parked.0 = Some(future),
        }
        bell.0.notified().await;
    }
}

/// Has each item of a stream made on another thread, if one `may_be_large`. For a small one that costs more than it saves.
pub(crate) fn stream_if<T: Send + 'static>(
    may_be_large: bool,
    items: impl Stream<Item = T> + Send + 'static,
) -> impl Stream<Item = T> {
    if !may_be_large {
        return items.right_stream();
    }
    stream::unfold(Box::pin(items), |mut items| run(async { Some((items.next().await?, items)) }))
        .left_stream()
}

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// A future that waits. To free all that it holds can be heavy work too.
struct Parked<F: Send + 'static>(Option<Pin<Box<F>>>, Handle);

impl<F: Send + 'static> Drop for Parked<F> {
    fn drop(&mut self) {
        if let Some(future) = self.0.take() {
            self.1.spawn_blocking(|| drop(future));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, time::Duration};

    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn the_runtime_goes_on_while_a_future_blocks_and_dropping_it_cancels_it() {
        let (gate, closed) = mpsc::channel();
        let (passed, has_passed) = oneshot::channel();
        let (alive, is_gone) = oneshot::channel::<()>();
        let blocking = tokio::spawn(run(async move {
            let _alive = alive;
            task::yield_now().await;
            _ = passed.send(closed.recv_timeout(Duration::from_secs(60)));
            std::future::pending::<()>().await;
        }));
        tokio::time::sleep(Duration::from_millis(20)).await;
        gate.send(()).unwrap();
        assert_eq!(has_passed.await, Ok(Ok(())));
        blocking.abort();
        assert!(is_gone.await.is_err());
    }
}

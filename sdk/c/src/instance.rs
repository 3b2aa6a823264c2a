//! One service, and the threads that it runs on. None of its work is done on a thread of the caller's.

use std::{
    cell::Cell,
    io,
    pin::pin,
    sync::{Arc, Condvar, Mutex, PoisonError},
};

use futures_util::StreamExt;
use snapserve::{Answered, Config, Ending, InProcess};
use tokio::runtime::{Builder, Runtime};
use tracing::dispatcher::{self, DefaultGuard, Dispatch};
use tracing_subscriber::EnvFilter;

use crate::mailbox::Mailbox;

pub(crate) struct Instance {
    api: InProcess,
    runtime: Runtime,
}

impl Instance {
    pub(crate) fn open(settings: &str) -> Result<Self, Ending> {
        let config = Config::from_json(settings).map_err(Ending::refused)?;
        if config.worker_program.is_none() {
            return Err(Ending::refused(
                "the settings need `worker_program`: the path of the snapserve binary",
            ));
        }
        let runtime =
            runtime().map_err(|cause| Ending::refused(format_args!("no thread can be started: {cause}")))?;
        let api = run_on(&runtime, InProcess::open(config))
            .ok_or_else(Ending::panicked)?
            .map_err(Ending::not_opened)?;
        Ok(Self { api, runtime })
    }

    pub(crate) fn request(&self, method: &str, path: &str, body: Vec<u8>) -> Arc<Mailbox> {
        let mailbox = Arc::new(Mailbox::default());
        let (listener, sender) = (mailbox.clone(), EndsOnDrop(mailbox.clone()));
        let answer = self.api.request(method, path, body, async move { listener.cancelled.notified().await });
        self.runtime.spawn(async move {
            let mut answer = pin!(answer);
            while let Some(piece) = answer.next().await {
                sender.put(piece);
            }
        });
        mailbox
    }

    pub(crate) fn close(self) {
        run_on(&self.runtime, self.api.close());
    }
}

/// Ends an answer whose task has panicked, so that its caller does not wait for ever.
struct EndsOnDrop(Arc<Mailbox>);

impl EndsOnDrop {
    fn put(&self, piece: Answered) {
        self.0.put(piece);
    }
}

impl Drop for EndsOnDrop {
    fn drop(&mut self) {
        self.put(Answered::End(Ending::panicked()));
    }
}

/// Has the runtime's own thread do the work, and waits for it. Gives `None` if it panics.
fn run_on<T: Send + 'static>(runtime: &Runtime, work: impl Future<Output = T> + Send + 'static) -> Option<T> {
    let shared = Arc::new((Mutex::new(None), Condvar::new()));
    let (theirs, task) = (shared.clone(), runtime.spawn(work));
    runtime.spawn(async move {
        let output = task.await.ok();
        *theirs.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(output);
        theirs.1.notify_one();
    });
    let output = shared.1.wait_while(shared.0.lock().ok()?, |output| output.is_none());
    output.ok()?.take().flatten()
}

/// One thread is plenty for moving tokens about, and leaves the cores to the engines.
fn runtime() -> io::Result<Runtime> {
    thread_local!(static LOG: Cell<Option<DefaultGuard>> = const { Cell::new(None) });
    let log = log();
    let prepare_thread = move || {
        block_sigpipe();
        LOG.set(Some(dispatcher::set_default(&log)));
    };
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("snapserve")
        .on_thread_start(prepare_thread)
        .on_thread_stop(|| LOG.set(None))
        .enable_all()
        .build()
}

/// A write to a worker that has died raises SIGPIPE, which by default ends a C program. How the process handles
/// signals is the caller's choice, so it is blocked in our threads alone.
fn block_sigpipe() {
    #[cfg(unix)]
    // SAFETY: the set is emptied before it is read, and only this thread's mask changes.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
    }
}

/// Warnings go to standard error, or what `SNAPSERVE_LOG` asks for. The log is not global, so that closing frees it.
fn log() -> Dispatch {
    let filter = EnvFilter::try_from_env("SNAPSERVE_LOG").unwrap_or_else(|_| EnvFilter::new("warn"));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_ansi(false);
    log.with_writer(io::stderr).finish().into()
}

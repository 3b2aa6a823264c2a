//! Encodes images and sounds on a thread of its own, which takes turns on the device with the engine's steps.

use std::{
    sync::{
        Arc, Weak,
        mpsc::{self, Receiver, Sender, TryRecvError},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};

use crate::{
    shared::{
        ipc::EngineSpec,
        job::{Projection, Signal},
    },
    worker::{
        channel::Reporter,
        engine::device_lock::DeviceLock,
        llama::{Embeddings, GgufModel, Piece, Pieces, Projector, ThreadPool},
    },
};

const ENDED: &str = "its thread has ended";

/// A piece's embeddings, and how long the device took to make them.
type Answer = Result<(Embeddings, Duration)>;

struct Order {
    signal: Signal,
    piece: usize,
    position: usize,
    /// It is alive for as long as the answer is wanted.
    interest: Weak<()>,
    answer: Sender<Answer>,
}

pub(super) struct ProjectorThread(Sender<Order>);

/// Dropping it stops the work.
pub(super) struct Encoding {
    answer: Receiver<Answer>,
    _interest: Arc<()>,
}

impl ProjectorThread {
    /// Returns once the projector is loaded.
    pub(super) fn start(
        model: &'static GgufModel,
        projection: &Projection,
        spec: &EngineSpec,
        reporter: &Reporter,
    ) -> Result<Self> {
        let (orders, received) = mpsc::channel::<Order>();
        let (loading, loaded) = mpsc::channel();
        let (projection, spec, reporter) = (projection.clone(), spec.clone(), reporter.clone());
        thread::Builder::new().name("projector".into()).stack_size(8 << 20).spawn(
            move || match Worker::load(model, &projection, &spec, reporter) {
                Ok(mut worker) => {
                    _ = loading.send(Ok(()));
                    for order in received.iter().filter(Order::is_wanted) {
                        _ = order.answer.send(worker.encode(&order));
                    }
                }
                Err(error) => _ = loading.send(Err(error)),
            },
        )?;
        loaded.recv().context(ENDED)??;
        Ok(Self(orders))
    }

    /// Begins to encode a piece of the signal, for a sequence that it is to join at `position`.
    pub(super) fn begin(&self, signal: &Signal, piece: usize, position: usize) -> Encoding {
        let (sender, answer) = mpsc::channel();
        let interest = Arc::new(());
        let order = Order {
            signal: signal.clone(),
            piece,
            position,
            interest: Arc::downgrade(&interest),
            answer: sender,
        };
        _ = self.0.send(order);
        Encoding { answer, _interest: interest }
    }
}

impl Encoding {
    pub(super) fn poll(&self) -> Result<Option<(Embeddings, Duration)>> {
        match self.answer.try_recv() {
            Ok(answer) => answer.map(Some),
            Err(TryRecvError::Empty) => Ok(None),
            Err(TryRecvError::Disconnected) => bail!(ENDED),
        }
    }
}

impl Order {
    fn is_wanted(&self) -> bool {
        self.interest.strong_count() > 0
    }
}

/// What the thread owns.
struct Worker {
    projector: Projector<'static>,
    pool: ThreadPool,
    lock: DeviceLock,
    reporter: Reporter,
    /// The signal that has pieces to come, cut once for them all.
    begun: Option<(Signal, Pieces)>,
}

impl Worker {
    fn load(
        model: &'static GgufModel,
        projection: &Projection,
        spec: &EngineSpec,
        reporter: Reporter,
    ) -> Result<Self> {
        Ok(Self {
            projector: Projector::load(model, projection, &spec.encoder, spec.threads)?,
            pool: ThreadPool::new(spec.threads, &spec.cpus)?,
            lock: DeviceLock::open(&spec.lock_dir, &spec.encoder.units())?,
            reporter,
            begun: None,
        })
    }

    fn encode(&mut self, order: &Order) -> Answer {
        let (signal, pieces) = match self.begun.take().filter(|(begun, _)| *begun == order.signal) {
            Some(begun) => begun,
            None => (order.signal.clone(), self.projector.cut(&order.signal)?),
        };
        let heartbeat = || self.reporter.heartbeat();
        let guard = self.lock.acquire(&heartbeat)?;
        let began = guard.clock();
        let encode = || self.projector.encode(&pieces, order.piece, order.position, &self.pool);
        let embeddings = guard.in_turns(|| order.is_wanted(), encode)?;
        let has_more = pieces.iter().skip(order.piece + 1).any(|piece| matches!(piece, Piece::Encoded(_)));
        self.begun = (has_more && order.is_wanted()).then_some((signal, pieces));
        Ok((embeddings, guard.clock() - began))
    }
}

//! Threads that work through the tasks of one job at a time.
//!
//! Each thread goes through its own share of the tasks in order, as memory likes it, and then takes from
//! the ends of the others'. A job is over when its tasks are, whichever threads came to it. So nothing
//! waits for a thread that is asleep, or has lost its core between two tasks, and a slow core does less.

use std::{
    cell::Cell,
    hint, io,
    marker::PhantomData,
    mem,
    ops::Range,
    process, ptr,
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicPtr, AtomicU64, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    thread::{self, JoinHandle, Thread},
    time::{Duration, Instant},
};

use super::read_ahead::{Expected, ReadAhead};

/// A thread that has waited this long offers its core to other programs.
const SPIN: Duration = Duration::from_micros(20);
/// After this long it sleeps. The gaps within a step are shorter, and those between steps often longer.
const PATIENCE: Duration = Duration::from_micros(200);

type Task<'a> = &'a (dyn Fn(Range<usize>) + Sync);

/// The thread that makes it is one of its threads, and the only one that gives it jobs.
pub struct Executor {
    board: Arc<Board>,
    workers: Vec<JoinHandle<()>>,
    threads: Cell<usize>,
    stays_on_its_thread: PhantomData<*const ()>,
}

/// What the threads know of the current job.
struct Board {
    notice: Apart<Notice>,
    /// A [`Share`] for each thread.
    shares: Vec<Apart<AtomicU64>>,
    unfinished: Apart<AtomicUsize>,
    expected: Apart<Expected>,
    owner: Thread,
}

#[derive(Default)]
struct Notice {
    jobs: AtomicU64,
    threads: AtomicUsize,
    /// It points to a [`Task`] for as long as any of the job is unfinished.
    task: AtomicPtr<()>,
    is_closed: AtomicBool,
}

/// Keeps a value on cache lines of its own. Some CPUs fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

/// The tasks that are left of a thread's share. It fits one word, so a claim is of one job as a whole.
#[derive(Clone, Copy)]
struct Share {
    next: usize,
    end: usize,
    /// The most tasks in one claim.
    most: usize,
}

impl Share {
    const LIMIT: usize = 1 << 24;

    fn to_word(self) -> u64 {
        self.next as u64 | (self.end as u64) << 24 | (self.most.min(0xffff) as u64) << 48
    }

    fn from_word(word: u64) -> Self {
        let field = |shift: u32| (word >> shift) as usize % Self::LIMIT;
        Self { next: field(0), end: field(24), most: field(48) }
    }

    /// A claim, and what is left. Claims shrink towards the end, so that all threads finish together.
    fn divide(self, from_start: bool) -> Option<(Range<usize>, Self)> {
        let Self { next, end, most } = self;
        let count = ((end - next) / 3).clamp(1, most.max(1));
        match from_start {
            _ if next == end => None,
            true => Some((next..next + count, Self { next: next + count, ..self })),
            false => Some((end - count..end, Self { end: end - count, ..self })),
        }
    }
}

impl Executor {
    /// Starts all of the `threads` but the caller's. Each of those first calls `prepare`.
    pub fn new(threads: usize, prepare: impl Fn() + Clone + Send + 'static) -> io::Result<Self> {
        let board = Board {
            notice: Apart::default(),
            shares: (0..threads).map(|_| Apart::default()).collect(),
            unfinished: Apart::default(),
            expected: Apart::default(),
            owner: thread::current(),
        };
        let mut executor = Self {
            board: board.into(),
            workers: Vec::new(),
            threads: threads.into(),
            stays_on_its_thread: PhantomData,
        };
        for index in 1..threads {
            let board = executor.board.clone();
            let prepare = prepare.clone();
            executor.workers.push(thread::Builder::new().name("compute".into()).spawn(move || {
                prepare();
                board.serve(index);
            })?);
        }
        Ok(executor)
    }

    /// How many threads take part in a job.
    pub fn threads(&self) -> usize {
        self.threads.get()
    }

    /// Leaves the threads beyond so many asleep.
    pub fn set_threads(&self, threads: usize) {
        self.threads.set(threads.clamp(1, self.board.shares.len()));
    }

    /// Tells of memory that a later job will divide among the threads in order. While they wait for
    /// work, they fetch the beginnings of their shares.
    pub fn expect(&self, bytes: &[u8]) {
        self.board.expected.0.set(bytes, self.threads());
    }

    /// Calls `task` with ranges of up to `most` that together are `0..count`, and returns when all are done.
    /// Tasks may wait for each other only if `most` is 1 and `count` is no more than the threads.
    pub fn run(&self, count: usize, most: usize, task: impl Fn(Range<usize>) + Sync) {
        self.run_job(count, most, &task);
    }

    fn run_job(&self, count: usize, most: usize, task: Task) {
        let threads = self.threads().min(count);
        if threads <= 1 {
            return (0..count)
                .step_by(most)
                .for_each(|first| task(first..count.min(first.saturating_add(most))));
        }
        assert!(count < Share::LIMIT);
        let Board { notice: Apart(notice), shares, unfinished: Apart(unfinished), .. } = &*self.board;
        unfinished.store(count, Relaxed);
        notice.task.store(ptr::from_ref(&task).cast_mut().cast(), Relaxed);
        notice.threads.store(threads, Relaxed);
        for (index, Apart(share)) in shares[..threads].iter().enumerate() {
            let own = Share { next: count * index / threads, end: count * (index + 1) / threads, most };
            share.store(own.to_word(), Release);
        }
        notice.jobs.fetch_add(1, Release);
        for worker in &self.workers[..threads - 1] {
            worker.thread().unpark();
        }
        self.board.help(0, threads);
        wait_until(|| unfinished.load(Acquire) == 0);
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.board.notice.0.is_closed.store(true, Release);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            _ = worker.join();
        }
    }
}

impl Board {
    fn serve(&self, index: usize) {
        let notice = &self.notice.0;
        let mut seen = 0;
        let mut read_ahead = ReadAhead::default();
        while !notice.is_closed.load(Acquire) {
            let has_job = || notice.jobs.load(Acquire) != seen && index < notice.threads.load(Relaxed);
            read_ahead.aim(&self.expected.0, index);
            while !has_job() && read_ahead.advance() {}
            wait_until(|| has_job() || notice.is_closed.load(Acquire));
            seen = notice.jobs.load(Acquire);
            self.help(index, notice.threads.load(Relaxed));
        }
    }

    /// Does tasks until none is left to claim.
    fn help(&self, own: usize, threads: usize) {
        // After a panic, the other threads would wait for ever, or use a task that is gone.
        struct AbortOnPanic;
        impl Drop for AbortOnPanic {
            fn drop(&mut self) {
                process::abort();
            }
        }
        let guard = AbortOnPanic;
        let mut done = 0;
        for index in (own..own + threads).map(|index| index % threads) {
            let divide = |word| Share::from_word(word).divide(index == own);
            let claim = || {
                self.shares[index].0.fetch_update(Acquire, Relaxed, |word| Some(divide(word)?.1.to_word()))
            };
            while let Some((tasks, _)) = claim().ok().and_then(divide) {
                done += tasks.len();
                // SAFETY: the claimed tasks are unfinished, so the job that they are of is still the current one.
                unsafe { (*self.notice.0.task.load(Relaxed).cast::<Task>())(tasks) };
            }
        }
        mem::forget(guard);
        if done > 0 && self.unfinished.0.fetch_sub(done, Release) == done && own > 0 {
            self.owner.unpark();
        }
    }
}

/// Whoever makes the condition true must then unpark this thread.
fn wait_until(condition: impl Fn() -> bool) {
    let mut began = None;
    loop {
        for _ in 0..32 {
            if condition() {
                return;
            }
            hint::spin_loop();
        }
        match began.get_or_insert_with(Instant::now).elapsed() {
            waited if waited > PATIENCE => thread::park(),
            waited if waited > SPIN => thread::yield_now(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, Mutex};

    use super::*;

    #[test]
    fn every_task_is_done_once_before_the_job_returns() {
        let executor = Executor::new(5, || {}).unwrap();
        for job in 0..3000 {
            let (count, most) = (job % 97, 1 + job % 7);
            executor.set_threads(1 + job % 6);
            let times = Vec::from_iter((0..count).map(|_| AtomicUsize::new(0)));
            executor.run(count, most, |tasks| {
                assert!((1..=most).contains(&tasks.len()));
                thread::yield_now();
                tasks.for_each(|task| _ = times[task].fetch_add(1, Relaxed));
            });
            assert!(times.iter().all(|times| times.load(Relaxed) == 1));
        }
    }

    #[test]
    fn a_job_does_not_wait_for_a_thread_that_cannot_run() {
        let gate = Arc::new(Barrier::new(2));
        let held = gate.clone();
        let executor = Executor::new(2, move || _ = held.wait()).unwrap();
        let done = AtomicUsize::new(0);
        executor.run(100, 4, |tasks| _ = done.fetch_add(tasks.len(), Relaxed));
        gate.wait();
        assert_eq!(done.into_inner(), 100);
    }

    #[test]
    fn tasks_can_wait_for_each_other_when_the_threads_have_gone_to_sleep() {
        let executor = Executor::new(4, || {}).unwrap();
        for threads in [4, 2, 3, 4] {
            thread::sleep(10 * PATIENCE);
            executor.set_threads(threads);
            let barrier = Barrier::new(threads);
            let met = Mutex::new(std::collections::HashSet::new());
            executor.run(threads, 1, |_| {
                barrier.wait();
                met.lock().unwrap().insert(thread::current().id());
            });
            assert_eq!(met.into_inner().unwrap().len(), threads);
        }
    }
}

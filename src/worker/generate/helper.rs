//! A thread that does one job's slow work beside the steps, and is watched.

use std::{
    cell::RefCell,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crate::worker::schema::GUIDE_STACK;

/// The time that one task may take.
pub(super) const BUDGET: Duration = Duration::from_secs(30);
/// The most that counts of the time between two checks. In a longer gap the process may have been stopped.
const LONGEST_GAP: Duration = Duration::from_secs(1);

thread_local! {
    /// The threads that were still at a task when their helpers were dropped.
    static STRAYS: RefCell<Vec<JoinHandle<()>>> = const { RefCell::new(Vec::new()) };
}

/// Whether a thread still works for a job that has ended. Only the end of the process can stop it.
pub(super) fn has_strays() -> bool {
    STRAYS.with_borrow(|strays| strays.iter().any(|thread| !thread.is_finished()))
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Fault {
    #[error("broke down")]
    Panicked,
    #[error("took longer than {BUDGET:?} for one token")]
    OverBudget,
}

/// Dropping it ends the thread, as soon as that has done its current task.
pub(super) struct Helper<T> {
    tasks: mpsc::Sender<T>,
    thread: Option<JoinHandle<()>>,
    progress: Arc<Progress>,
    /// The tasks that it was given. Setting itself up is the first.
    given: u64,
    /// When it was last checked, and how many tasks it had done by then.
    checked: Option<(Instant, u64)>,
    /// What its current task has used of the budget.
    spent: Duration,
}

#[derive(Default)]
struct Progress {
    done: AtomicU64,
    is_dismissed: AtomicBool,
}

/// The thread's end. A task is done when the next is asked for.
pub(super) struct Tasks<T> {
    tasks: mpsc::Receiver<T>,
    progress: Arc<Progress>,
}

impl<T> Iterator for Tasks<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.progress.done.fetch_add(1, Relaxed);
        self.tasks.recv().ok().filter(|_| !self.progress.is_dismissed.load(Relaxed))
    }
}

impl<T: Send + 'static> Helper<T> {
    /// `work` must take tasks until there are none.
    pub(super) fn start(name: &str, work: impl FnOnce(Tasks<T>) + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let progress = Arc::<Progress>::default();
        let tasks = Tasks { tasks: receiver, progress: progress.clone() };
        let thread =
            thread::Builder::new().name(name.into()).stack_size(GUIDE_STACK).spawn(|| work(tasks))?;
        Ok(Self {
            tasks: sender,
            thread: Some(thread),
            progress,
            given: 1,
            checked: None,
            spent: Duration::ZERO,
        })
    }
}

impl<T> Helper<T> {
    pub(super) fn give(&mut self, task: T) {
        self.given += 1;
        _ = self.tasks.send(task);
    }

    pub(super) fn is_busy(&self) -> bool {
        self.progress.done.load(Relaxed) < self.given
    }

    /// Call it often while it [is busy](Self::is_busy).
    pub(super) fn check(&mut self, now: Instant) -> Result<(), Fault> {
        if self.thread.as_ref().is_some_and(JoinHandle::is_finished) {
            return Err(Fault::Panicked);
        }
        let done = self.progress.done.load(Relaxed);
        self.spent = match self.checked {
            Some((then, done_then)) if done_then == done => self.spent + (now - then).min(LONGEST_GAP),
            _ => Duration::ZERO,
        };
        self.checked = (done < self.given).then_some((now, done));
        if self.spent > BUDGET { Err(Fault::OverBudget) } else { Ok(()) }
    }
}

impl<T> Drop for Helper<T> {
    fn drop(&mut self) {
        self.progress.is_dismissed.store(true, Relaxed);
        if self.is_busy() {
            STRAYS.with_borrow_mut(|strays| {
                strays.retain(|thread| !thread.is_finished());
                strays.extend(self.thread.take());
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait_until(mut condition: impl FnMut() -> bool) {
        let began = Instant::now();
        while !condition() {
            assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting");
            thread::yield_now();
        }
    }

    #[test]
    fn a_task_that_hangs_runs_out_of_budget_and_a_pause_does_not_count() {
        let (gate, closed) = mpsc::channel::<()>();
        let mut helper = Helper::start("test", move |tasks| tasks.for_each(|()| _ = closed.recv())).unwrap();
        wait_until(|| !helper.is_busy());
        helper.give(());
        let mut now = Instant::now();
        let mut check_after = |seconds| {
            now += Duration::from_secs(seconds);
            helper.check(now)
        };
        assert!([0, 3600].into_iter().chain([1; 29]).all(|seconds| check_after(seconds).is_ok()));
        assert_eq!(check_after(1), Err(Fault::OverBudget));
        drop(gate);
        drop(helper);
        wait_until(|| !has_strays());
    }

    #[test]
    fn a_thread_that_outlives_its_helper_is_a_stray_until_it_ends() {
        let (gate, closed) = mpsc::channel::<()>();
        drop(Helper::start("test", move |_: Tasks<()>| _ = closed.recv()).unwrap());
        assert!(has_strays());
        drop(gate);
        wait_until(|| !has_strays());
    }

    #[test]
    fn a_panic_is_a_fault() {
        let mut helper =
            Helper::start("test", |tasks| tasks.for_each(|is_fine: bool| assert!(is_fine))).unwrap();
        helper.give(false);
        wait_until(|| helper.check(Instant::now()) == Err(Fault::Panicked));
    }
}

//! Shows how far a pull is: as a bar on the terminal, and to the server if it asked for the pull.

use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressStyle};

use crate::shared::ipc::{PullProgress, PullStage};

/// A process pulls one model at a time.
static CURRENT: Mutex<Option<(PullStage, ProgressBar)>> = Mutex::new(None);

/// A bar that counts bytes.
pub(crate) fn bar() -> ProgressBar {
    let template = "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";
    ProgressBar::no_length()
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

/// Begins a stage that works through so many bytes.
pub(super) fn begin(stage: PullStage, bytes: u64) -> ProgressBar {
    let bar = bar().with_message(stage.file().unwrap_or(stage.name()).escape_debug().to_string());
    bar.set_length(bytes);
    *CURRENT.lock().expect("no panic under this lock") = Some((stage, bar.clone()));
    bar
}

/// `None` until a stage has begun.
pub(crate) fn current() -> Option<PullProgress> {
    let (stage, bar) = CURRENT.lock().expect("no panic under this lock").clone()?;
    Some(PullProgress { stage, completed: bar.position(), total: bar.length().unwrap_or(0) })
}

//! The log, on standard error.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

pub(super) fn init(default_level: &str, is_json: bool) {
    let filter = EnvFilter::try_from_env("SNAPSERVE_LOG").unwrap_or_else(|_| EnvFilter::new(default_level));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(io::stderr);
    if is_json {
        logs.json().flatten_event(true).with_span_list(false).init();
    } else {
        // A Windows console prints the codes of colours as text, until it is asked not to.
        let has_colours =
            io::stderr().is_terminal() && anstyle_query::windows::enable_ansi_colors() != Some(false);
        logs.with_ansi(has_colours).init();
    }
}

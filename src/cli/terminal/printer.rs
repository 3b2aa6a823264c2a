//! Prints a reply as it comes. Only its answer goes to standard output.

use std::io::{self, IsTerminal, Write};

#[derive(Default)]
pub(in crate::cli) struct Printer {
    pub(super) answer: String,
}

/// How a reply ended, and what it took.
pub(in crate::cli) struct Summary<'a> {
    pub is_cut_off: bool,
    pub device: &'a str,
    pub tokens: usize,
    pub first_token_ms: f64,
    pub prefill_rate: f64,
    pub decode_rate: f64,
}

impl Printer {
    pub(in crate::cli) fn warning(&self, warning: &str) {
        eprintln!("warning: {warning}");
    }

    pub(in crate::cli) fn reasoning(&self, text: &str) {
        eprint!("{text}");
    }

    pub(in crate::cli) fn content(&mut self, text: &str) -> io::Result<()> {
        self.answer += text;
        write!(io::stdout(), "{text}")?;
        io::stdout().flush()
    }

    pub(in crate::cli) fn finish(&self, summary: Summary) -> io::Result<()> {
        let Summary { is_cut_off, device, tokens, first_token_ms, prefill_rate, decode_rate } = summary;
        writeln!(io::stdout())?;
        if is_cut_off {
            eprintln!("[cut off by the token limit]");
        }
        if io::stderr().is_terminal() {
            eprintln!(
                "[{tokens} tokens on {device}, the first in {first_token_ms:.0} ms; \
                 prefill {prefill_rate:.1} tok/s, decode {decode_rate:.1} tok/s]"
            );
        }
        Ok(())
    }
}

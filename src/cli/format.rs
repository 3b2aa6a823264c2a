//! How a command prints a list.

use std::io::{self, Write};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Table,
    Json,
}

impl Format {
    /// A program that reads JSON is told of a failure in JSON too.
    pub(super) fn report_failure(self, error: &anyhow::Error) {
        if let Self::Json = self {
            super::parent::report_failure(error);
        }
    }
}

/// Each column is as wide as its widest cell.
pub(super) fn print_table<const N: usize>(heading: [&str; N], rows: Vec<[String; N]>) -> io::Result<()> {
    let rows = [vec![heading.map(String::from)], rows].concat();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths = Vec::from_iter((0..N).map(width));
    for row in &rows {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}"));
        writeln!(io::stdout(), "{}", Vec::from_iter(cells).join("  ").trim_end())?;
    }
    Ok(())
}

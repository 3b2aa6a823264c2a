//! `snapserve clean`.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};

use crate::shared::{
    config::{Flags, TakesSettings},
    store::Store,
};

#[derive(clap::Args)]
pub(super) struct Clean {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    settings: Flags<Self>,
}

impl TakesSettings for Clean {
    const SETTINGS: &[&str] = &["data_dir"];
}

impl Clean {
    pub(super) fn run(self) -> Result<()> {
        let dir = self.settings.resolve()?.data_dir;
        if !self.yes {
            let what = format!("every model, unfinished download and saved prompt in {}", dir.display());
            ensure!(io::stdin().is_terminal(), "this removes {what}; add --yes to go ahead");
            eprint!("Remove {what}? [y/N] ");
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was removed");
        }
        for removed in Store::new(&dir).clean()? {
            writeln!(io::stdout(), "removed {removed}")?;
        }
        Ok(())
    }
}

//! `snapserve bench`: runs each cell, and writes what there is after every one.

mod cells;
mod flags;
mod lines;
pub(crate) mod matrix;

use std::{
    collections::HashSet,
    fs,
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

pub(super) use self::flags::{Bench, spell_out};
use self::matrix::Row;
use crate::{
    host::service::{
        bench::{BenchReport, BenchSummary, Cell},
        warn_of_unused_features,
    },
    shared::config::Config,
    worker,
};

struct Task {
    row: Row,
    cell: Cell,
    /// Its prompt's number, if there are several.
    prompt: Option<usize>,
}

#[derive(Default)]
struct Results {
    reports: Vec<BenchReport>,
    /// Those, or the reports of logits.
    json: Vec<Value>,
    failures: Vec<String>,
}

impl Bench {
    pub(super) async fn run(self) -> Result<()> {
        let config = self.config()?;
        let prompts = self.prompts()?;
        let tasks = self.tasks(&config, &prompts)?;
        let count = tasks.len();
        let mut results = Results::default();
        let is_many = count > 1 || self.matrix_file.is_some();
        // A folder that cannot be made shows before anything is measured.
        let files = self.output_json.iter().chain(&self.output_md);
        for dir in files.filter_map(|file| file.parent()).chain(self.output_json_dir.as_deref()) {
            fs::create_dir_all(dir).with_context(|| dir.display().to_string())?;
        }
        warn_of_unused_features(&worker::installation().unused_cpu_features);
        for task in tasks {
            if let Ok(Task { cell, prompt, .. }) = &task {
                if is_many {
                    writeln!(io::stdout(), "[run ] {}", lines::plain(&cell.id))?;
                }
                if let Some(number) = prompt {
                    writeln!(io::stdout(), "[sep ] prompt {number}/{}", prompts.len())?;
                }
            }
            let done = match task {
                Ok(task) => self.measure(&config, &task, &mut results).await.context(task.cell.id),
                Err(error) => Err(error),
            };
            if let Err(error) = done {
                eprintln!("ERROR: {}", lines::plain(&format!("{error:#}")));
                results.failures.push(format!("{error:#}"));
            }
            self.write(&results, is_many)?;
        }
        if results.reports.len() > 1 && !self.accuracy {
            lines::summary(&BenchSummary::of(&results.reports))?;
        }
        ensure!(results.failures.is_empty(), "{} of {count} cells failed", results.failures.len());
        Ok(())
    }

    /// An error stands in the place of cells that cannot be made.
    fn tasks(&self, config: &Config, prompts: &[Option<String>]) -> Result<Vec<Result<Task>>> {
        let mut tasks = Vec::new();
        let mut names = HashSet::new();
        for row in self.rows()? {
            let Ok(row) = row.map_err(|error| tasks.push(Err(error))) else { continue };
            for (number, text) in (1..).zip(prompts) {
                let prompt = (prompts.len() > 1).then_some(number);
                let suffix = prompt.map(|number| format!("-p{number}")).unwrap_or_default();
                match self.cells(config, &row, text.as_deref(), &suffix) {
                    Ok(cells) => tasks.extend(cells.into_iter().map(|cell| {
                        let is_new = names.insert(file_name(&cell.id).to_lowercase());
                        let taken = anyhow!("{}: an earlier cell has this id", cell.id);
                        is_new.then(|| Task { row: row.clone(), cell, prompt }).ok_or(taken)
                    })),
                    Err(error) => {
                        tasks.push(Err(error.context(row.id.clone().unwrap_or(Cell::default().id))))
                    }
                }
            }
        }
        Ok(tasks)
    }

    async fn measure(
        &self,
        config: &Config,
        Task { row, cell, .. }: &Task,
        results: &mut Results,
    ) -> Result<()> {
        let service = self.open(config, row, cell).await?;
        let json = if self.logits {
            let report = service.bench_logits(cell, self.logits_top_n, !self.logits_last_only).await?;
            lines::logits(&report)?;
            json!(report)
        } else {
            let report = service.bench(cell, lines::activity).await?;
            lines::speed(&report, self.accuracy)?;
            let json = json!(report);
            results.reports.push(report);
            json
        };
        let file = self.output_json_dir.as_ref().map(|dir| dir.join(file_name(&cell.id)));
        let written = file.map_or(Ok(()), |file| write(&file, format!("{json:#}\n")));
        results.json.push(json);
        written
    }

    fn write(&self, Results { reports, json, failures }: &Results, is_many: bool) -> Result<()> {
        let all = if is_many { Some(json!(json)) } else { json.first().cloned() };
        if let (Some(file), Some(all)) = (&self.output_json, all) {
            write(file, format!("{all:#}\n"))?;
        }
        if let Some(file) = &self.output_md {
            write(file, lines::table(reports, failures))?;
        }
        Ok(())
    }
}

/// No id leads out of the folder.
fn file_name(id: &str) -> String {
    id.replace(|c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c), "_") + ".json"
}

fn write(path: &Path, text: String) -> Result<()> {
    fs::write(path, text).with_context(|| path.display().to_string())
}

//! The body of `POST /bench`, and the cells that it asks for.

use std::{ops::RangeInclusive, time::Duration};

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::host::{
    api::{
        app::App,
        body::{self, Undeclared},
        error::ApiError,
        fields::{Warnings, speculation},
    },
    error::within,
    service::bench::{BenchInput, Cell, MAX_RUNS, MAX_TOKENS, Sweep},
};

const MAX_CELLS: usize = 64;
const MAX_RUNS_IN_ALL: usize = 1000;
const LONGEST_ID: usize = 1024;

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"n_prompt": 128, "n_gen": 32, "repetitions": 3}))]
pub(crate) struct BenchRequest {
    /// A matrix. Each has a cell's fields, over those that are given beside this one.
    #[schema(value_type = Option<Vec<BenchCell>>)]
    cells: Option<Vec<Undeclared>>,
    /// Report progress as server-sent events.
    pub stream: Option<bool>,
    #[serde(flatten)]
    #[schema(value_type = BenchCell)]
    shared: Undeclared,
}

/// A list in any of four fields makes a cell for each combination.
#[derive(Deserialize, ToSchema)]
struct BenchCell {
    /// May be left out if the server was started with one model.
    model: Option<String>,
    /// As a chat's `compute`. The default is the model's setting, or the server's.
    #[schema(inline)]
    device: Option<Values<String>>,
    /// 0 is the server's. Another number loads an engine of its own.
    #[schema(inline)]
    n_threads: Option<Values<usize>>,
    /// Tokens in the context before the prompt, which are not timed.
    #[schema(inline)]
    n_depth: Option<Values<usize>>,
    /// The requests in each run.
    #[schema(inline)]
    concurrency: Option<Values<usize>>,
    /// The layers that accelerators get; -1 is all. Also read as `ngl`.
    #[serde(alias = "ngl")]
    n_gpu_layers: Option<i32>,
    #[schema(default = "cell", max_length = 1024)]
    cell_id: Option<String>,
    /// The length of a prompt of random tokens.
    #[schema(default = 512, minimum = 1)]
    n_prompt: Option<usize>,
    /// In place of that, a text. No template is applied.
    prompt: Option<String>,
    #[schema(default = 128, minimum = 1)]
    n_gen: Option<usize>,
    #[schema(default = 1, maximum = 100)]
    warmup: Option<usize>,
    #[schema(default = 5, minimum = 1, maximum = 100)]
    repetitions: Option<usize>,
    #[schema(default = 0, minimum = 0, maximum = 2)]
    temperature: Option<f32>,
    #[schema(default = 42)]
    seed: Option<u64>,
    /// The most seconds to wait before a run while the machine is hot.
    #[schema(default = 60, maximum = 600)]
    cool_down: Option<u64>,
    /// Without it or a `draft_model`, there is no speculation.
    spec_type: Option<String>,
    draft_model: Option<String>,
    draft_tokens: Option<i64>,
    draft_min: Option<i64>,
    draft_p_min: Option<f32>,
    #[serde(flatten)]
    #[schema(ignore)]
    undeclared: Undeclared,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a value of its type, or a list of them")]
enum Values<T> {
    One(T),
    Many(Vec<T>),
}

fn list<T>(values: Option<Values<T>>) -> Vec<T> {
    match values {
        Some(Values::One(value)) => vec![value],
        Some(Values::Many(values)) => values,
        None => Vec::new(),
    }
}

impl BenchRequest {
    /// The form of the reply follows that of the request, and not the number of its cells.
    pub(super) fn is_matrix(&self) -> bool {
        self.cells.is_some() || self.shared.values().any(Value::is_array)
    }

    pub(super) fn cells(self, app: &App) -> Result<Vec<Cell>, ApiError> {
        let rows = self.cells.unwrap_or_else(|| vec![Undeclared::new()]);
        let mut cells = Vec::new();
        let is_numbered = rows.len() > 1;
        for (index, own) in rows.into_iter().enumerate() {
            let has_id = own.contains_key("cell_id");
            let fields = self.shared.clone().into_iter().chain(own).collect();
            let (mut cell, sweep) = body::from_fields::<BenchCell>(fields)?.validate(app)?;
            if sweep.size() > MAX_CELLS - cells.len() {
                return Err(ApiError::invalid(
                    "cells",
                    format_args!("may be up to {MAX_CELLS}, sweeps included"),
                ));
            }
            if is_numbered && !has_id {
                cell.id += &format!("-{}", index + 1);
            }
            cells.extend(sweep.cells(cell));
        }
        match cells.iter().map(|cell| cell.warmup + cell.repetitions).sum() {
            0 => Err(ApiError::invalid("cells", "must not be empty")),
            1..=MAX_RUNS_IN_ALL => Ok(cells),
            runs => Err(ApiError::invalid(
                "repetitions",
                format_args!(
                    "and `warmup` come to {runs} runs in all cells, and the limit is {MAX_RUNS_IN_ALL}"
                ),
            )),
        }
    }
}

impl BenchCell {
    fn validate(self, app: &App) -> Result<(Cell, Sweep), ApiError> {
        // A benchmark that ignored a setting would measure something else than was asked.
        Warnings::new(true).ignore_all(&self.undeclared, "", |_, _| false)?;
        let each = |param, values, range: RangeInclusive<usize>| {
            list(values)
                .into_iter()
                .map(|value| within(param, Some(value), range.clone(), 0))
                .collect::<Result<_, _>>()
        };
        let cpus = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .max(app.service.registry.cpu().threads);
        let catalog = &app.service.registry.catalog;
        let model = catalog.name(self.model.as_deref())?;
        let sweep = Sweep {
            devices: list(self.device),
            threads: each("n_threads", self.n_threads, 0..=cpus)?,
            depths: each("n_depth", self.n_depth, 0..=MAX_TOKENS)?,
            concurrencies: each("concurrency", self.concurrency, 1..=catalog.settings.of(&model).parallel)?,
        };
        let default = Cell::default();
        let cell = Cell {
            id: self.cell_id.unwrap_or(default.id),
            model,
            ngl: self.n_gpu_layers,
            speculation: speculation::read(
                self.spec_type,
                self.draft_model,
                self.draft_tokens,
                self.draft_min,
                ("draft_p_min", self.draft_p_min),
            )?,
            input: match (self.prompt.filter(|text| !text.is_empty()), self.n_prompt) {
                (Some(_), Some(_)) => {
                    return Err(ApiError::invalid("n_prompt", "cannot be given with `prompt`"));
                }
                (Some(text), None) => BenchInput::Text(text),
                (None, None) => default.input,
                (None, length) => BenchInput::Random(within("n_prompt", length, 1..=MAX_TOKENS, 0)?),
            },
            n_gen: within("n_gen", self.n_gen, 1..=MAX_TOKENS, default.n_gen)?,
            warmup: within("warmup", self.warmup, 0..=MAX_RUNS, default.warmup)?,
            repetitions: within("repetitions", self.repetitions, 1..=MAX_RUNS, default.repetitions)?,
            temperature: within("temperature", self.temperature, 0.0..=2.0, default.temperature)?,
            seed: self.seed.unwrap_or(default.seed),
            cool_down: Duration::from_secs(within(
                "cool_down",
                self.cool_down,
                0..=600,
                default.cool_down.as_secs(),
            )?),
            ..default
        };
        if cell.id.len() > LONGEST_ID {
            return Err(ApiError::invalid("cell_id", format_args!("may have up to {LONGEST_ID} bytes")));
        }
        Ok((cell, sweep))
    }
}

//! Turns the flags and a row into cells, and into the service that each runs on.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    flags::{Bench, Hub},
    matrix::{self, Row},
};
use crate::{
    host::{
        registry::SpeculationChoice,
        service::{
            Service,
            bench::{BenchInput, Cell, Sweep},
        },
    },
    shared::{
        config::Config,
        job::{Attachment, Medium},
        store::{Origin, Source},
        text_file,
    },
};

const MEDIA_PROMPT: &str = "Describe the image.";

impl Bench {
    /// What all cells share. Nothing is cached, and only the flags ask for speculation.
    pub(super) fn config(&self) -> Result<Config> {
        let mut config = self.settings.resolve()?;
        let has_draft_model = self.settings.has("draft_model");
        if !has_draft_model {
            config.draft_model = None;
        }
        if !self.settings.has("spec_type") {
            config.spec_type = if has_draft_model { "auto" } else { "none" }.into();
        }
        if self.ctx_size > 0 {
            config.nctx = Some(self.ctx_size);
        }
        config.data_dir = self.mm_data_dir.clone().unwrap_or(config.data_dir);
        config.cache_memory = Some(0);
        config.keepalive = None;
        config.log_format = "text".into();
        Ok(config)
    }

    pub(super) fn rows(&self) -> Result<Vec<Result<Row>>> {
        let own =
            Row { id: self.cell_id.clone(), model: self.model.clone().unwrap_or_default(), ..Row::default() };
        let rows = self.matrix_file.as_deref().map_or(Ok(vec![Ok(own)]), matrix::read)?;
        let fill = |row: Row| Row {
            plugin: row.plugin.or(self.plugin.clone()),
            tokenizer: row.tokenizer.or(self.tokenizer_path.clone()),
            projector: row.projector.or(self.mmproj_path.clone()),
            images: if row.images.is_empty() { self.image.clone() } else { row.images },
            is_chat: row.is_chat || self.vlm,
            ..row
        };
        Ok(rows.into_iter().map(|row| row.map(fill)).collect())
    }

    /// `None` stands for the default prompt.
    pub(super) fn prompts(&self) -> Result<Vec<Option<String>>> {
        let Some(path) = &self.prompt_file else { return Ok(vec![None]) };
        let text = text_file::read(path).with_context(|| path.display().to_string())?;
        let lines = Vec::from_iter(text.lines());
        let prompts = lines.split(|line| line.trim() == "---").map(|lines| lines.join("\n"));
        let prompts = prompts.filter(|prompt| !prompt.trim().is_empty());
        let prompts = Vec::from_iter(prompts.map(|prompt| Some(prompt.trim_matches('\n').into())));
        ensure!(!prompts.is_empty(), "{} has no prompt", path.display());
        Ok(prompts)
    }

    /// For one prompt. `suffix` ends its id.
    pub(super) fn cells(
        &self,
        config: &Config,
        row: &Row,
        prompt: Option<&str>,
        suffix: &str,
    ) -> Result<Vec<Cell>> {
        let attach = |(path, medium): (&PathBuf, Medium)| {
            let param = path.display().to_string();
            Ok(Attachment { bytes: fs::read(path).context(param.clone())?.into(), param, medium })
        };
        let images = row.images.iter().map(|path| (path, Medium::Image { longest_side: None }));
        let media = images.chain(self.audio.iter().map(|path| (path, Medium::Audio)));
        let media = media.map(attach).collect::<Result<Vec<_>>>()?;
        let default = Cell::default();
        let cell = Cell {
            id: row.id.clone().unwrap_or(default.id) + suffix,
            model: Source::parse(&row.model)?.served_name(&row.model),
            device: row.device.clone(),
            ngl: self.n_gpu_layers.filter(|&layers| layers >= 0),
            speculation: SpeculationChoice {
                spec_type: Some(config.spec_type.clone()),
                draft_model: config.draft_model().map(Into::into),
                ..SpeculationChoice::default()
            },
            input: match prompt {
                _ if row.is_chat || !media.is_empty() => {
                    BenchInput::Media(prompt.unwrap_or(MEDIA_PROMPT).into(), media)
                }
                Some(text) => BenchInput::Text(text.into()),
                None => self.n_prompt.map_or(default.input, BenchInput::Random),
            },
            n_gen: if self.logits { 1 } else { self.n_gen.unwrap_or(default.n_gen) },
            warmup: if self.no_warmup || self.accuracy { 0 } else { self.warmup.unwrap_or(default.warmup) },
            repetitions: if self.accuracy { 1 } else { self.repetitions.unwrap_or(default.repetitions) },
            temperature: self.temperature.unwrap_or(default.temperature),
            seed: self.seed.unwrap_or(default.seed),
            cool_down: self.cool_down.map_or(default.cool_down, Duration::from_secs),
            may_end: self.accuracy,
            ..default
        };
        let sweep = Sweep {
            devices: self.device_id.clone().map_or_else(|| self.device.clone(), |names| vec![names]),
            threads: self.threads.clone(),
            depths: self.n_depth.clone(),
            concurrencies: self.concurrency.clone(),
        };
        Ok(sweep.cells(cell))
    }

    /// Each cell has a service of its own, so that no other's engine takes memory.
    pub(super) async fn open(&self, config: &Config, row: &Row, cell: &Cell) -> Result<Service> {
        if let (Source::Hub(model), Hub::Hf | Hub::Aihub) = (Source::parse(&row.model)?, self.hub) {
            let is_right = matches!(model.origin(), Origin::AiHub(_)) == (self.hub == Hub::Aihub);
            ensure!(
                is_right,
                "--hub does not suit `{model}`: AI Hub's ids, and no others, begin with `qualcomm/`"
            );
        }
        let mut config = config.clone();
        config.models = vec![row.model.clone()];
        config.projector.clone_from(&row.projector);
        // These are the cell's, whatever the file says of its model.
        config.set_for_model(&cell.model, "parallel", cell.concurrency);
        config.set_for_model(&cell.model, "cache_memory", 0);
        if let Some(device) = &cell.device {
            config.compute.clone_from(device);
        }
        if self.ctx_size > 0 {
            config.set_for_model(&cell.model, "nctx", self.ctx_size);
        }
        let service = Service::new(config).await?;
        service.registry.catalog.fetch_named().await?;
        let model = service.model(&cell.model).await?;
        let runtime = model.runtime;
        let own = model.path.with_file_name("tokenizer.json");
        if let Some(plugin) = row.plugin.as_ref().filter(|plugin| !plugin.eq_ignore_ascii_case(runtime)) {
            bail!("`{}` is for the plugin {runtime}, and not `{plugin}`", cell.model);
        }
        let is_own =
            |path: &Path| fs::read(path).is_ok_and(|given| fs::read(&own).is_ok_and(|own| own == given));
        if let Some(path) = row.tokenizer.as_ref().filter(|path| !is_own(path)) {
            bail!("{} is not the model's own tokenizer, and no other can be used", path.display());
        }
        Ok(service)
    }
}

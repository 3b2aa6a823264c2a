//! Saves a sequence's KV cache to a file that a program names, and restores it.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    time::Instant,
};

use tempfile::NamedTempFile;

use super::core::Service;
use crate::{
    host::{
        aside,
        error::{Error, RefusalKind},
        registry::{ModelChoice, Plan},
    },
    shared::{
        job::{GenerateJob, PromptInput, Stage, Token},
        store::cache_file::{self, Label},
    },
};

impl Service {
    /// Computes what is not cached of the tokens. An earlier file is replaced only by a whole one.
    pub(crate) async fn save_cache(
        &self,
        model: &ModelChoice,
        tokens: Vec<Token>,
        path: PathBuf,
    ) -> Result<(), Error> {
        if tokens.len() < 2 {
            return Err(RefusalKind::Invalid.of("tokens", "needs two tokens or more"));
        }
        let plan = self.plan_text(model).await?;
        let label = label(&plan, tokens).await?;
        let unwritable = |cause: &dyn Display| at_fault(&path, "written", cause);
        let folder = path.parent().ok_or_else(|| unwritable(&"it names no file"))?;
        let mut file = NamedTempFile::new_in(folder).map_err(|cause| unwritable(&cause))?;
        self.evaluate(&plan, model, &label.tokens, Some(Stage::Prefill(label.state(file.path())))).await?;
        let target = path.clone();
        let finish = move || {
            label.append_to(file.as_file_mut())?;
            file.persist(target).map_err(|failed| failed.error)
        };
        aside::compute(finish).await.map(drop).map_err(|cause| unwritable(&cause))
    }

    /// Gives the file's tokens, which are cached afterwards, and a warning if they had to be computed again.
    pub(crate) async fn load_cache(
        &self,
        model: &ModelChoice,
        path: PathBuf,
    ) -> Result<(Vec<Token>, Option<String>), Error> {
        let plan = self.plan_text(model).await?;
        let source = path.clone();
        let saved = aside::compute(move || Label::read(&source)).await;
        let saved = saved.map_err(|cause| at_fault(&path, "read", &cause))?;
        let own = label(&plan, Vec::new()).await?;
        if saved.model != own.model {
            return Err(at_fault(&path, "used", &"it was saved from another model"));
        }
        let cause = if saved.layout == own.layout {
            match self.evaluate(&plan, model, &saved.tokens, Some(Stage::Decode(saved.state(&path)))).await {
                Ok(()) => return Ok((saved.tokens, None)),
                Err(Error::NotMoved { cause, .. }) => cause,
                Err(other) => return Err(other),
            }
        } else {
            format!("it was saved with {}, and the model now has {}", saved.layout, own.layout)
        };
        self.evaluate(&plan, model, &saved.tokens, None).await?;
        Ok((saved.tokens, Some(format!("the cache in {} was computed again: {cause}", path.display()))))
    }

    async fn evaluate(
        &self,
        plan: &Plan,
        model: &ModelChoice,
        tokens: &[Token],
        only_stage: Option<Stage>,
    ) -> Result<(), Error> {
        plan.token_limit(tokens.len(), None)?;
        let prompt = self
            .prepare_one(plan, PromptInput::Tokens { param: "tokens".into(), tokens: tokens.into() })
            .await?;
        let job = GenerateJob { scope: model.scope(), only_stage, ..GenerateJob::new(prompt.tokens, 1) };
        self.submit(plan, plan.submission(job, Instant::now())).await?.finish().await.map(drop)
    }
}

async fn label(plan: &Plan, tokens: Vec<Token>) -> Result<Label, Error> {
    if !plan.adapters.parts().is_empty() {
        return Err(RefusalKind::Unsupported.of("lora", "cannot be combined with a cache's file"));
    }
    let file = plan.model.file.clone();
    let fingerprint = aside::compute(move || cache_file::fingerprint(&file)).await;
    let model =
        fingerprint.map_err(|cause| Error::Load { model: plan.name.clone(), cause: cause.to_string() })?;
    Ok(Label { model, layout: plan.model.cache_layout(), tokens })
}

fn at_fault(path: &Path, verb: &str, cause: &dyn Display) -> Error {
    RefusalKind::Invalid.worded("path", format!("{} cannot be {verb}: {cause}", path.display()))
}

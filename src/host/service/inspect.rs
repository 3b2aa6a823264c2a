//! Answers questions about a model from its vocabulary and its template. None loads its weights.

use super::core::Service;
use crate::{
    host::{error::Error, registry::ModelChoice},
    shared::{
        ipc::ModelInfo,
        job::{Prompt, PromptInput},
    },
};

impl Service {
    /// The name that the request knows the model by, and what its preparer found.
    pub(crate) async fn inspect(&self, model: &ModelChoice) -> Result<(String, ModelInfo), Error> {
        let plan = self.registry.plan(model).await?;
        Ok((plan.name, ModelInfo { sampling: plan.sampling, ..plan.model.info.clone() }))
    }

    /// The names of a model's adapters, in order.
    pub(crate) async fn adapters(&self, model: &ModelChoice) -> Result<Vec<String>, Error> {
        Ok(self.registry.plan(model).await?.model.adapters.iter().map(|adapter| adapter.id.clone()).collect())
    }

    /// Tokenises or spells one input, with a model of any kind.
    pub(crate) async fn convert(&self, model: &ModelChoice, input: PromptInput) -> Result<Prompt, Error> {
        self.prepare_one(&self.registry.plan(model).await?, input).await
    }
}

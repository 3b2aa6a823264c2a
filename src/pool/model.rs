//! A model that has been opened: what is known of it, its preparer and its engines.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::SystemTime};

use bytesize::ByteSize;

use super::{Pool, PoolError, preparer::Preparer};
use crate::{
    protocol::{DraftKind, DraftModel, Job, Lane, ModelInfo, Purpose, Runtime, Sizing},
    scheduler::EngineId,
    store::LocalModel,
};

/// A model that requests can run on. Its engines are loaded and unloaded behind it.
pub(crate) struct Model {
    pub file: LocalModel,
    pub info: ModelInfo,
    pub(super) preparer: Preparer,
    pub(super) engines: tokio::sync::Mutex<HashMap<EngineKey, EngineId>>,
    /// What each draft model that was asked for is to it, or why it is of no use.
    pub(super) pairs: tokio::sync::Mutex<HashMap<PairKey, Result<DraftModel, String>>>,
    /// Held by the request that has its engines calibrated.
    pub(super) calibrating: tokio::sync::Mutex<()>,
}

impl Model {
    /// The least job that loads every engine of a route, and pages its weights in.
    pub(super) fn warm_up(&self) -> Job {
        let prompt = vec![self.info.bos.unwrap_or(0); 2.min(self.info.context - 1)];
        Job { purpose: Purpose::Probe, ..Job::new(prompt, 1) }
    }
}

/// Two names for one file share their engines. A file that was replaced is another model.
pub(super) type ModelKey = (PathBuf, SystemTime);
/// The last is a number of threads that a benchmark chose.
pub(super) type EngineKey = (Lane, Option<DraftModel>, Option<usize>);
pub(super) type PairKey = (Option<ModelKey>, Option<DraftKind>);

impl Pool {
    pub(super) async fn open(&self, file: LocalModel, nctx: Option<usize>) -> Result<Arc<Model>, PoolError> {
        if file.runtime() == Runtime::Qairt
            && let Some(cause) = self.discovery.genie().await.complaint()
        {
            return Err(PoolError::NoDevice { model: file.id, cause });
        }
        self.amend(&file).await;
        let sizing = Sizing { context: nctx.or(self.sizing.context), ..self.sizing };
        let (preparer, info) = Preparer::start(self.launcher.clone(), &file, sizing, &self.config).await?;
        let name = &file.id;
        tracing::info!("{name}: a context of {} tokens, in {}", info.context, ByteSize(info.memory));
        if sizing.context.is_some_and(|nctx| nctx > info.context) {
            tracing::warn!("{name} allows no more than {} tokens, so --nctx is cut to that", info.context);
        }
        if info.cache_memory > 0 && sizing.cache_memory > Some(info.cache_memory) {
            tracing::warn!(
                "{name}: --cache-memory is cut to the {} that the budget leaves",
                ByteSize(info.cache_memory)
            );
        }
        if let Some(Err(cause)) = &info.projection {
            tracing::warn!("{name} serves text alone, because its projector cannot be used: {cause}");
        }
        for sampler in &info.unsupported_samplers {
            tracing::warn!("{name} asks for `{sampler}` among its sampling defaults, which is not supported");
        }
        if !info.has_template && info.dimensions.is_none() {
            tracing::warn!("{name} has no chat template, so chats are rendered as ChatML");
        }
        Ok(Arc::new(Model {
            file,
            info,
            preparer,
            engines: Default::default(),
            pairs: Default::default(),
            calibrating: Default::default(),
        }))
    }
}

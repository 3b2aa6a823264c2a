//! `snapserve infer`: the server's routes, called within this process and with no socket.

use std::sync::Arc;

use anyhow::Result;
use axum::{body::Body, http::Request};
use futures_util::{StreamExt, TryStreamExt};
use tower::ServiceExt;

use super::terminal::{self, ChatOptions, Reply};
use crate::{
    api,
    config::{EngineOptions, Options, StoreOptions},
    pool::Pool,
    store::Source,
};

#[derive(clap::Args)]
pub(super) struct Infer {
    /// org/repo[:QUANT], a .gguf file or a folder; it is pulled if missing
    model: String,
    #[command(flatten)]
    chat: ChatOptions,
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    store: StoreOptions,
}

impl Infer {
    pub(super) async fn run(self) -> Result<()> {
        let nctx = self.engine.nctx;
        let mut config =
            Options { store: self.store, engine: self.engine, ..Options::default() }.resolve()?;
        // Here the flag is about this one model.
        let name = Source::parse(&self.model)?.served_name(&self.model);
        config.model_nctx.extend(nctx.map(|nctx| (name.to_lowercase(), nctx)));
        (config.models, config.parallel, config.keepalive) = (vec![self.model], 1, None);
        let pool = Arc::new(Pool::new(config)?);
        pool.start().await?;
        let router = api::router(pool.clone(), api::Access::default());
        terminal::chat(self.chat, serde_json::json!({}), async |body| {
            let response =
                router.clone().oneshot(Request::post(terminal::ROUTE).body(Body::from(body))?).await?;
            Ok(Reply {
                status: response.status(),
                body: response.into_body().into_data_stream().err_into().boxed(),
            })
        })
        .await?;
        pool.flush().await;
        Ok(())
    }
}

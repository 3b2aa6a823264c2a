//! Puts the pool behind the routes, and listens until told to stop.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::serve::ListenerExt;
use tokio::{net::TcpListener, sync::oneshot};

use crate::{api, config::Config, platform, pool::Pool};

/// How long running requests get to finish after a signal.
const GRACE: Duration = Duration::from_secs(5);

/// Serves until the process is interrupted or terminated.
///
/// The port opens at once. The models named in `config` are then fetched and loaded, and `/ready`
/// tells when that is done.
///
/// # Errors
///
/// If a setting is out of range, the address cannot be bound, or a named model cannot be loaded.
pub async fn serve(config: Config) -> Result<()> {
    let pool = Arc::new(Pool::new(config.clone())?);
    let listener =
        TcpListener::bind(&config.host).await.with_context(|| format!("cannot listen on {}", config.host))?;
    let address = listener.local_addr()?;
    tracing::info!("listening on http://{address}");

    // Nagle's algorithm would hold a token back until the one before it was acknowledged.
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    let (drain, draining) = oneshot::channel();
    let server = axum::serve(listener, api::router(pool.clone(), &config));
    let server = server.with_graceful_shutdown(async { _ = draining.await });
    let start = async {
        pool.start().await?;
        tracing::info!("ready: the API is at http://{address}/v1, and a page to try it at http://{address}/");
        std::future::pending().await
    };
    let stop = async {
        platform::stop_signal().await?;
        _ = drain.send(());
        tokio::time::sleep(GRACE).await;
        anyhow::Ok(())
    };
    tokio::select! {
        served = server => served?,
        failed = start => return failed,
        stopped = stop => stopped?,
    }
    pool.flush().await;
    Ok(())
}

//! Puts the pool behind the routes, and listens until told to stop.

mod connection;
mod listener;
mod socket;
mod tls;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::{net::TcpListener, sync::oneshot, time::timeout};

use self::listener::Listener;
use crate::{api, config::Config, platform, pool::Pool};

/// How long the requests that are cut off get to tell their clients so.
const FAREWELL: Duration = Duration::from_secs(1);

/// Serves until the process is interrupted or terminated. A second such signal cuts the drain short.
///
/// # Errors
///
/// Those of [`Server::bind`] and [`Server::run_until`].
pub async fn serve(config: Config) -> Result<()> {
    let mut signals = platform::StopSignals::new()?;
    let (server, (stop, stopped)) = (Server::bind(config).await?, oneshot::channel());
    let twice = async {
        signals.next().await;
        _ = stop.send(());
        signals.next().await;
    };
    tokio::select! {
        served = server.run_until(async { _ = stopped.await }) => served,
        () = twice => Ok(()),
    }
}

/// A server with an open port, for a program that wants its address, or to choose when it stops.
pub struct Server {
    pool: Arc<Pool>,
    listener: Listener,
    address: SocketAddr,
}

impl Server {
    /// Opens the port. Nothing is fetched or answered before [`Self::run_until`].
    ///
    /// # Errors
    ///
    /// If a setting is out of range, the certificate cannot be used, or the address cannot be bound.
    pub async fn bind(config: Config) -> Result<Self> {
        let pool = Arc::new(Pool::new(config)?);
        let config = &pool.config;
        let tls = config.https.then(|| tls::acceptor(&config.certfile, &config.keyfile)).transpose()?;
        let port = TcpListener::bind(&config.host).await;
        let port = port.with_context(|| format!("cannot listen on {}", config.host))?;
        let address = port.local_addr()?;
        let is_loopback = address.ip().to_canonical().is_loopback();
        if !is_loopback && config.api_keys.is_empty() {
            tracing::warn!(
                "{address} is beyond loopback and there is no --api-key: whoever can reach it can use it"
            );
        } else if !is_loopback && !config.https {
            tracing::warn!(
                "{address} is beyond loopback and --https is off: keys and prompts travel in the clear"
            );
        }
        let router = api::router(pool.clone(), api::Access::new(config, is_loopback));
        Ok(Self { listener: Listener::new(port, tls, router, config), pool, address })
    }

    /// Where it listens. That is how to learn the port, if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves, and meanwhile fetches and loads the named models; `/ready` tells when that is done.
    ///
    /// Once `stop` ends, the port closes, and requests get [`Config::drain_timeout`] to finish.
    ///
    /// # Errors
    ///
    /// If a named model cannot be fetched or loaded, or if the scheduler fails. The port is then closed,
    /// so that a supervisor sees the failure.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<()> {
        let Self { pool, mut listener, address } = self;
        let url = format!("{}://{address}", if pool.config.https { "https" } else { "http" });
        tracing::info!("listening on {url}");
        let start = async {
            pool.start().await?;
            tracing::info!("ready: the API is at {url}/v1, and a page to try it at {url}/");
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = pool.lost() => bail!("the scheduler failed, so no request can be served; the cause is logged above"),
            failed = start => return failed,
            () = stop => {}
            () = listener.accept() => {}
        }
        let (mut connections, deadline) = (listener.close(), pool.config.drain_timeout);
        tracing::info!("stopping: requests get {deadline:?} to finish");
        if timeout(deadline, connections.ended()).await.is_err() {
            pool.close();
            _ = timeout(FAREWELL, connections.ended()).await;
        }
        pool.flush().await;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_server_whose_driver_dies_stops_with_an_error_and_closes_its_port() {
        let data = tempfile::tempdir().unwrap();
        let config = Config { host: "127.0.0.1:0".into(), data_dir: data.path().into(), ..Config::default() };
        let server = Server::bind(config).await.unwrap();
        let (pool, address) = (server.pool.clone(), server.address());
        let crash = async {
            while !pool.is_ready() {
                tokio::task::yield_now().await;
            }
            pool.break_driver();
            tokio::time::sleep(Duration::from_secs(60)).await;
        };
        assert!(server.run_until(crash).await.unwrap_err().to_string().contains("the scheduler failed"));
        assert!(tokio::net::TcpStream::connect(address).await.is_err());
    }
}

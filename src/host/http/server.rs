//! Puts the service behind the routes, and listens until told to stop.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use tokio::{net::TcpListener, sync::oneshot, time::timeout};

use super::{listener::Listener, router::router, tls};
use crate::{
    host::service::Service,
    shared::{
        config::Config,
        os::{StopSignal, StopSignals},
    },
};

/// How long the requests that are cut off get to tell their clients so.
const FAREWELL: Duration = Duration::from_secs(1);

/// Serves until the process is interrupted or terminated. A second such signal cuts the drain short.
///
/// # Errors
///
/// Those of [`Server::bind`] and [`Server::run_until`].
pub async fn serve(config: Config) -> Result<()> {
    let mut signals = StopSignals::new()?;
    let server = Server::bind(config).await?;
    let (stop, stopped) = oneshot::channel();
    let twice = async {
        _ = stop.send(signals.next().await);
        signals.next().await;
    };
    let usual = server.service.config.drain_timeout;
    let drain_timeout = async {
        match stopped.await {
            // Most of that time is kept for the farewell, and for saving the cache.
            Ok(StopSignal { time_left: Some(time_left) }) => usual.min(time_left / 3),
            _ => usual,
        }
    };
    tokio::select! {
        served = server.run(drain_timeout, |_| {}) => served,
        () = twice => Ok(()),
    }
}

/// A server with an open port, for a program that wants its address, or to choose when it stops.
pub struct Server {
    service: Arc<Service>,
    listener: Listener,
    address: SocketAddr,
}

impl Server {
    /// Opens the port. Nothing is fetched or answered before [`Self::run_until`].
    ///
    /// # Errors
    ///
    /// If a setting is out of range, no worker can be started, the certificate cannot be used, or the address cannot be bound.
    pub async fn bind(config: Config) -> Result<Self> {
        Self::with_service(Service::new(config).await?, false).await
    }

    /// Serves one program, the one that started this process. `on_ready` gets the URL once the models are loaded.
    pub(crate) async fn run_private(
        config: Config,
        on_ready: impl FnOnce(&str),
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let drain_timeout = config.drain_timeout;
        let server = Self::with_service(Service::new(config).await?, true).await?;
        server.run(stop.map(|()| drain_timeout), on_ready).await
    }

    async fn with_service(service: Service, is_private: bool) -> Result<Self> {
        let service = Arc::new(service);
        let config = &service.config;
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
        let router = router(service.clone(), is_loopback, is_private);
        Ok(Self { listener: Listener::new(port, tls, router, config), service, address })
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
        let drain_timeout = self.service.config.drain_timeout;
        self.run(stop.map(|()| drain_timeout), |_| {}).await
    }

    /// `stop` gives the time that requests get to finish.
    async fn run(self, stop: impl Future<Output = Duration>, on_ready: impl FnOnce(&str)) -> Result<()> {
        let Self { service, mut listener, address } = self;
        let url = format!("{}://{address}", if service.config.https { "https" } else { "http" });
        tracing::info!("listening on {url}");
        let start = async {
            service.start().await?;
            tracing::info!("ready: the API is at {url}/v1, and a page to try it at {url}/");
            on_ready(&url);
            std::future::pending().await
        };
        let deadline = tokio::select! {
            biased;
            () = service.supervisor.lost() => bail!("the scheduler failed, so no request can be served; the cause is logged above"),
            failed = start => return failed,
            deadline = stop => deadline,
            () = listener.accept() => service.config.drain_timeout,
        };
        let mut connections = listener.close();
        tracing::info!("stopping: requests get {deadline:?} to finish");
        if timeout(deadline, connections.ended()).await.is_err() {
            service.supervisor.close();
            _ = timeout(FAREWELL, connections.ended()).await;
        }
        service.stop().await;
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
        let server =
            Server::with_service(crate::host::service::tests::fake(config).await, false).await.unwrap();
        let service = server.service.clone();
        let address = server.address();
        let crash = async {
            while !service.is_ready() {
                tokio::task::yield_now().await;
            }
            service.supervisor.break_down();
            tokio::time::sleep(Duration::from_secs(60)).await;
        };
        assert!(server.run_until(crash).await.unwrap_err().to_string().contains("the scheduler failed"));
        assert!(tokio::net::TcpStream::connect(address).await.is_err());
    }
}

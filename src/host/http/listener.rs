//! Accepts connections, up to a limit.

use std::{sync::Arc, time::Duration};

use axum::Router;
use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

use super::connection::Connection;
use crate::shared::config::Config;

/// So many connections beyond the limit are told why they are refused. Any more are just closed.
const SURPLUS: usize = 64;
const SURPLUS_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub(super) struct Listener {
    port: TcpListener,
    template: Connection,
    places: Arc<Semaphore>,
    surplus: Arc<Semaphore>,
    /// Dropping it tells the connections to take no further request.
    is_open: watch::Sender<()>,
    connections: Connections,
}

/// Dropping it cuts them off.
pub(super) struct Connections(JoinSet<()>);

impl Listener {
    pub(super) fn new(port: TcpListener, tls: Option<TlsAcceptor>, router: Router, config: &Config) -> Self {
        let (is_open, closing) = watch::channel(());
        Self {
            port,
            template: Connection { router, tls, timeout: config.client_timeout, is_surplus: false, closing },
            places: Semaphore::new(config.max_connections()).into(),
            surplus: Semaphore::new(SURPLUS).into(),
            is_open,
            connections: Connections(JoinSet::new()),
        }
    }

    /// Never returns.
    pub(super) async fn accept(&mut self) {
        loop {
            let stream = match self.port.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                }
            };
            while self.connections.0.try_join_next().is_some() {}
            let mut connection = self.template.clone();
            let place = self.places.clone().try_acquire_owned().or_else(|_| {
                connection.is_surplus = true;
                connection.timeout = SURPLUS_TIMEOUT;
                self.surplus.clone().try_acquire_owned()
            });
            if let Ok(place) = place {
                self.connections.0.spawn(async move {
                    connection.serve(stream).await;
                    drop(place);
                });
            }
        }
    }

    /// Closes the port. Each connection ends with the request that it has.
    pub(super) fn close(self) -> Connections {
        drop(self.is_open);
        self.connections
    }
}

impl Connections {
    pub(super) async fn ended(&mut self) {
        while self.0.join_next().await.is_some() {}
    }
}

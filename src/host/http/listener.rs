//! Accepts connections, up to a limit.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use axum::Router;
use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
    task::{AbortHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

use super::connection::Connection;
use crate::shared::config::Config;

/// So many connections beyond the limit get an answer. One more closes the oldest of them, so that
/// idle ones cannot keep `/health` out.
const SURPLUS: usize = 64;
const SURPLUS_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub(super) struct Listener {
    port: TcpListener,
    template: Connection,
    places: Arc<Semaphore>,
    surplus: VecDeque<AbortHandle>,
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
            surplus: VecDeque::new(),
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
            let place = self.places.clone().try_acquire_owned();
            let is_surplus = place.is_err();
            if is_surplus {
                connection.is_surplus = true;
                connection.timeout = SURPLUS_TIMEOUT;
            }
            let task = self.connections.0.spawn(async move {
                connection.serve(stream).await;
                drop(place);
            });
            if is_surplus {
                self.add_surplus(task).await;
            }
        }
    }

    async fn add_surplus(&mut self, task: AbortHandle) {
        self.surplus.retain(|task| !task.is_finished());
        self.surplus.push_back(task);
        if self.surplus.len() > SURPLUS {
            self.surplus.pop_front().expect("there are several").abort();
        }
        // In a flood, each connection is read before later ones can push it out.
        tokio::task::yield_now().await;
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

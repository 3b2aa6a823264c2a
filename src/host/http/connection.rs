//! Serves HTTP on one connection.

use std::{
    pin::{Pin, pin},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use axum::{Router, http::Request};
use hyper::{
    rt::{Sleep, Timer},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{self, AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::{
    body_limit::{Surplus, slow_head},
    socket::Socket,
};
use crate::host::patience;

/// How long a client may go on sending a request that has been refused.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Connection {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    /// For the handshake, for each request's head, and for a write that makes no progress.
    pub timeout: Duration,
    /// Whether it is beyond the limit on connections.
    pub is_surplus: bool,
    pub closing: watch::Receiver<()>,
}

impl Connection {
    pub(super) async fn serve(mut self, stream: TcpStream) {
        // Nagle's algorithm would hold a token back until the one before it was acknowledged.
        _ = stream.set_nodelay(true);
        let Some(tls) = self.tls.take() else { return self.speak(stream).await };
        match patience::within(self.timeout, tls.accept(stream))
            .await
            .unwrap_or(Err(io::ErrorKind::TimedOut.into()))
        {
            Ok(stream) => self.speak(stream).await,
            Err(error) => tracing::debug!("a TLS handshake failed: {error}"),
        }
    }

    async fn speak(mut self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let mut socket = Socket::new(stream, self.timeout);
        let Err(error) = self.answer(&mut socket).await else { return self.linger(socket).await };
        if socket.has_stalled() {
            tracing::warn!(
                "a client was cut off: it read nothing for the --client-timeout of {:?}",
                self.timeout
            );
        } else if error.is_timeout() && socket.is_owed_an_answer() {
            _ = socket.write_all(slow_head(self.timeout).as_bytes()).await;
            _ = socket.shutdown().await;
            self.linger(socket).await;
        }
    }

    async fn answer(&mut self, socket: impl AsyncRead + AsyncWrite + Unpin) -> hyper::Result<()> {
        let service = service_fn(|mut request: Request<_>| {
            if self.is_surplus {
                request.extensions_mut().insert(Surplus);
            }
            self.router.clone().oneshot(request)
        });
        let mut http = http1::Builder::new();
        http.timer(PatientTimer).header_read_timeout(self.timeout).keep_alive(!self.is_surplus);
        let mut exchange = pin!(http.serve_connection(TokioIo::new(socket), service));
        tokio::select! {
            biased;
            ended = &mut exchange => return ended,
            _ = self.closing.changed() => exchange.as_mut().graceful_shutdown(),
        }
        exchange.await
    }

    /// To close with bytes unread would reset the connection, and the client would lose its answer.
    async fn linger(mut self, mut socket: impl AsyncRead + Unpin) {
        let mut sink = io::sink();
        tokio::select! {
            _ = timeout(LINGER, io::copy(&mut socket, &mut sink)) => {}
            _ = self.closing.changed() => {}
        }
    }
}

/// Gives hyper's limit on a request's head the [patience] of the others.
struct PatientTimer;

struct PatientSleep(Pin<Box<dyn Future<Output = ()> + Send + Sync>>);

impl Timer for PatientTimer {
    fn sleep(&self, limit: Duration) -> Pin<Box<dyn Sleep>> {
        Box::pin(PatientSleep(Box::pin(patience::run_out(limit))))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        self.sleep(deadline.saturating_duration_since(Instant::now()))
    }
}

impl Future for PatientSleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        self.0.as_mut().poll(context)
    }
}

impl Sleep for PatientSleep {}

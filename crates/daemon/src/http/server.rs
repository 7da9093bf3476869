//! Listening and accepting, sized for ten thousand connections.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket};

/// Every cell may connect at once when an auctioneer returns. The kernel caps this at `somaxconn`.
const BACKLOG: u32 = 16_384;
/// Bounds a connection's read buffer, and with it a request's head.
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// How long a request's head may take, counted from the last reply, so it also closes idle
/// connections. It is above the client's own idle time-out.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// Accepting fails when descriptors run out, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long requests in progress may delay a shutdown.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// Must be called inside a runtime.
pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    ensure!(
        address.ip().is_loopback(),
        "cannot listen on {address}: only loopback addresses are served, since any other needs TLS"
    );
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // Lets a restart have its port back. While the kernel picks a port, it could give two
        // processes the same one, so then it is set afterwards.
        socket.set_reuseaddr(address.port() != 0)?;
        // Accepted connections inherit this.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        socket.set_reuseaddr(true)?;
        socket.listen(BACKLOG)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}

/// Serves until `shutdown` completes, then lets requests in progress finish.
pub async fn serve(listener: TcpListener, router: Router, shutdown: impl Future<Output = ()>) {
    serve_with(listener, router, (), shutdown).await;
}

/// Like [`serve`], with `extension` added to each request, so that many listeners can share a router.
pub async fn serve_with<E: Clone + Send + Sync + 'static>(
    listener: TcpListener,
    router: Router,
    extension: E,
    shutdown: impl Future<Output = ()>,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(extension.clone());
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_BUFFER_BYTES);
    let connections = GracefulShutdown::new();
    let mut shutdown = pin!(shutdown);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut shutdown => break,
        };
        match accepted {
            Ok((stream, _)) => {
                let connection = http.serve_connection(TokioIo::new(stream), service.clone());
                tokio::spawn(connections.watch(connection));
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    if tokio::time::timeout(DRAIN_TIMEOUT, connections.shutdown()).await.is_err() {
        tracing::debug!("closing connections whose requests are unfinished");
    }
}

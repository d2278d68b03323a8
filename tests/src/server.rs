//! A web server of a test's own.

/// Serves on a free port of `ip` until the test's runtime ends, and returns the port.
pub async fn serve(ip: &str, routes: axum::Router) -> u16 {
    let listener = tokio::net::TcpListener::bind((ip, 0)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, routes).into_future());
    port
}

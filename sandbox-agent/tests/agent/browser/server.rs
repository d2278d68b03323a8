//! A web server on loopback. It is two sites to a browser: `127.0.0.1` and `localhost`.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// It serves until its test's runtime ends.
pub struct Server(u16);

impl Server {
    /// In a page, `OTHER_SITE` stands for this server under its other name. `/never` is never answered.
    pub fn start(pages: &[(&str, &str)]) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let other_site = format!("http://localhost:{port}");
        let pages = pages.iter().map(|(path, body)| (path.to_string(), body.replace("OTHER_SITE", &other_site)));
        let pages = Arc::new(pages.collect::<HashMap<_, _>>());
        let listener = TcpListener::from_std(listener).unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer(stream, pages.clone()));
            }
        });
        Self(port)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.0)
    }
}

async fn answer(mut stream: TcpStream, pages: Arc<HashMap<String, String>>) -> Option<()> {
    let mut lines = BufReader::new(&mut stream).lines();
    let request = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    let path = request.split([' ', '?']).nth(1)?;
    let kind = match path.rsplit_once('.') {
        _ if path == "/never" => std::future::pending().await,
        _ if path == "/broken" => return None,
        Some((_, "js")) => "text/javascript",
        Some((_, "bin")) => "application/octet-stream",
        _ => "text/html; charset=utf-8",
    };
    let (status, body) = pages.get(path).map_or(("404 Not Found", "missing"), |body| ("200 OK", body));
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.ok()
}

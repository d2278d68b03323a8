//! Receives traces by OTLP over HTTP.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use tokio::task::JoinHandle;

/// Stops when dropped.
pub struct Collector {
    pub url: String,
    spans: Arc<Mutex<Vec<Span>>>,
    server: JoinHandle<std::io::Result<()>>,
}

impl Collector {
    pub async fn start(ip: &str) -> Self {
        let spans = Arc::new(Mutex::new(Vec::new()));
        let collected = spans.clone();
        let collect = async move |body: Bytes| {
            let sent = ExportTraceServiceRequest::decode(body).unwrap().resource_spans.into_iter();
            collected.lock().unwrap().extend(sent.flat_map(|sent| sent.scope_spans).flat_map(|scope| scope.spans));
        };
        let listener = tokio::net::TcpListener::bind((ip, 0)).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = axum::Router::new().route("/v1/traces", axum::routing::post(collect));
        Self { url, spans, server: tokio::spawn(axum::serve(listener, routes).into_future()) }
    }

    pub fn spans(&self) -> Vec<Span> {
        self.spans.lock().unwrap().clone()
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.server.abort();
    }
}

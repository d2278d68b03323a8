//! What is recorded of each call: an audit event, metrics, and its part of a trace.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use agentws_auth::audit::{self, Event, Outcome};
use agentws_auth::{User, digest};
use agentws_proto::tool::Arguments;
use opentelemetry::global::{self, BoxedTracer};
use opentelemetry::trace::{Span, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use crate::Shared;

const TRACEPARENT: &str = "traceparent";
/// The arguments that say which file a call is about. No other argument is recorded, since any may hold a secret.
const PATH_ARGUMENTS: [&str; 3] = ["file_path", "path", "directory"];
const SESSION_DIGEST_CHARS: usize = 16;

type Labels<const COUNT: usize> = [(&'static str, &'static str); COUNT];

static TRACER: LazyLock<BoxedTracer> = LazyLock::new(|| global::tracer("agentws"));
static CALLS: LazyLock<Family<Labels<2>, Counter>> = LazyLock::new(Family::default);
static IN_FLIGHT: LazyLock<Gauge> = LazyLock::new(Gauge::default);
/// From a millisecond to a minute.
static DURATIONS: LazyLock<Family<Labels<1>, Histogram>> =
    LazyLock::new(|| Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))));

pub fn register_metrics(registry: &mut Registry) {
    audit::register_metrics(registry);
    registry.register("tool_calls", "Tool calls that have ended", CALLS.clone());
    registry.register("tool_calls_in_flight", "Tool calls under way", IN_FLIGHT.clone());
    registry.register_with_unit("tool_call_duration", "How long tool calls took", Unit::Seconds, DURATIONS.clone());
}

/// The conversation where the client names one, or else the sign-in or key.
pub(crate) fn session(user: &User, conversation: Option<&str>) -> Option<String> {
    let named = conversation.map(|name| format!("chat-{}", &digest(name)[..SESSION_DIGEST_CHARS]));
    named.or_else(|| user.credential_id.clone())
}

/// One call. If it is dropped before it has ended, it is recorded as failed.
pub(crate) struct Observed {
    tool: &'static str,
    began: Instant,
    trace: Context,
    /// Taken when it is recorded.
    event: Mutex<Option<Event>>,
}

impl Observed {
    pub fn begin(user: &User, tool: &'static str, conversation: Option<&str>, traceparent: Option<&str>) -> Arc<Self> {
        let parent = traceparent.map_or_else(Context::new, |traceparent| {
            let fields = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
            global::get_text_map_propagator(|propagator| propagator.extract(&fields))
        });
        let span = TRACER.span_builder(format!("tools/call {tool}")).with_kind(SpanKind::Server);
        let trace = parent.with_span(span.start_with_context(&*TRACER, &parent));
        let mut event = Event::by(user, "call");
        (event.tool, event.session) = (Some(tool.to_owned()), session(user, conversation));
        event.trace_id =
            Some(trace.span().span_context()).filter(|ids| ids.is_valid()).map(|ids| ids.trace_id().to_string());
        IN_FLIGHT.inc();
        Arc::new(Self { tool, began: Instant::now(), trace, event: Mutex::new(Some(event)) })
    }

    fn change(&self, change: impl FnOnce(Event) -> Event) {
        let mut event = self.event.lock();
        *event = event.take().map(change);
    }

    pub fn note_path(&self, arguments: &Arguments) {
        if let Some(path) = PATH_ARGUMENTS.iter().find_map(|name| arguments.get(*name)?.as_str()) {
            self.note_detail(path);
        }
    }

    pub fn note_detail(&self, detail: &str) {
        self.change(|event| event.with_detail(detail));
    }

    pub fn note_workspace(&self, name: &str, shared: Option<&Shared>) {
        if let Some(event) = &mut *self.event.lock() {
            (event.workspace, event.owner) = (Some(name.to_owned()), shared.map(|shared| shared.shared_by.clone()));
        }
    }

    /// Passes `answer` through.
    pub fn refuse<T>(&self, reason: &str, answer: T) -> T {
        self.change(|event| event.refused(reason));
        answer
    }

    pub fn end(&self, succeeded: bool) {
        let Some(mut event) = self.event.lock().take() else { return };
        let (elapsed, span) = (self.began.elapsed(), self.trace.span());
        if event.outcome != Outcome::Refused {
            event.outcome = if succeeded { Outcome::Ok } else { Outcome::Failed };
        }
        event.duration_ms = Some(elapsed.as_millis() as u64);
        IN_FLIGHT.dec();
        CALLS.get_or_create(&[("tool", self.tool), ("outcome", event.outcome.name())]).inc();
        DURATIONS.get_or_create(&[("tool", self.tool)]).observe(elapsed.as_secs_f64());
        if span.is_recording() {
            span.set_attributes([
                KeyValue::new("mcp.method.name", "tools/call"),
                KeyValue::new("gen_ai.tool.name", self.tool),
                KeyValue::new("agentws.workspace", event.workspace.clone().unwrap_or_default()),
            ]);
            if event.outcome != Outcome::Ok {
                span.set_status(Status::error(event.outcome.name()));
            }
            span.end();
        }
        audit::record(event);
    }

    /// A request to the agent.
    pub fn trip(&self, tool: &'static str) -> Trip {
        let span = TRACER.span_builder("agentws.sandbox.v1.Sandbox/Call").with_kind(SpanKind::Client);
        Trip {
            tool,
            began: SystemTime::now(),
            trace: self.trace.with_span(span.start_with_context(&*TRACER, &self.trace)),
        }
    }
}

impl Drop for Observed {
    fn drop(&mut self) {
        self.end(false);
    }
}

pub(crate) struct Trip {
    tool: &'static str,
    began: SystemTime,
    trace: Context,
}

impl Trip {
    /// Empty outside a trace.
    pub fn traceparent(&self) -> String {
        let mut fields = HashMap::new();
        global::get_text_map_propagator(|propagator| propagator.inject_context(&self.trace, &mut fields));
        fields.remove(TRACEPARENT).unwrap_or_default()
    }

    /// Adds the agent's span, in the middle of the trip. Only its length comes from the sandbox.
    pub fn answered(self, run: Duration) {
        if self.trace.span().is_recording() {
            let whole = self.began.elapsed().unwrap_or_default();
            let run = run.min(whole);
            let start = self.began + (whole - run) / 2;
            let span = TRACER.span_builder(format!("sandbox-agent {}", self.tool)).with_kind(SpanKind::Server);
            span.with_start_time(start).start_with_context(&*TRACER, &self.trace).end_with_timestamp(start + run);
        }
    }
}

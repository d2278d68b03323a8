//! Calling our script in a page's frames, and finding an element in any of them.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::action::Locator;
use crate::journal::describe_exception;
use crate::session::Frame;
use crate::text;
use crate::visit::{Stop, Visit};

const MAX_FRAMES: usize = 50;
/// One stuck advertisement must not hide the rest of a page.
pub(crate) const CHILD_FRAME_TIME: Duration = Duration::from_secs(4);
const RETRY_INTERVAL: Duration = Duration::from_millis(25);

pub(crate) struct Found {
    pub(crate) frame: Frame,
    pub(crate) facts: Value,
}

/// Repeats an attempt until it no longer says "not yet". After `limit`, its last reason is the failure.
pub(crate) async fn retry<T, F>(limit: Instant, attempt: impl Fn() -> F) -> Result<T, Stop>
where
    F: Future<Output = Result<T, Stop>>,
{
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(Stop::NotYet(_)) if Instant::now() < limit => sleep(RETRY_INTERVAL).await,
            Err(Stop::NotYet(reason)) => {
                return Err(Stop::Failed(format!("after {:.0} s, {reason}", started.elapsed().as_secs_f32())));
            }
            ended => return ended,
        }
    }
}

pub(crate) fn loading() -> Stop {
    Stop::NotYet("the page is still loading".to_owned())
}

impl Visit<'_> {
    /// The current tab's frames, the main one first.
    pub(crate) fn frames(&self) -> Vec<Frame> {
        self.tab(|tab| tab.frames.iter().take(MAX_FRAMES).cloned().collect())
    }

    pub(crate) fn frame(&self, id: &str) -> Result<Frame, Stop> {
        self.tab(|tab| tab.frames.iter().find(|frame| frame.id == id).cloned()).ok_or_else(loading)
    }

    pub(crate) fn main_frame(&self) -> Result<Frame, Stop> {
        self.tab(|tab| tab.frames.first().cloned()).ok_or_else(loading)
    }

    pub(crate) async fn ask_main(&self, operation: &str, input: Value) -> Result<Value, Stop> {
        self.ask(&self.main_frame()?, operation, &input).await
    }

    /// [`Self::ask_main`], waiting out a change of page.
    pub(crate) async fn ask_page(&self, operation: &str, input: Value) -> Result<Value, Stop> {
        retry(self.until, || self.ask_main(operation, input.clone())).await
    }

    /// Runs one of the operations of `page/act.js`.
    pub(crate) async fn ask(&self, frame: &Frame, operation: &str, input: &Value) -> Result<Value, Stop> {
        let last_ref = &self.context.family::<crate::Pool>().last_ref;
        let expression = format!("agentws.call('{operation}', {input}, {})", last_ref.load(Ordering::Relaxed) + 1);
        let mut evaluated = self.run_own(frame, expression, true).await?;
        let mut answer = evaluated["value"].take();
        last_ref.fetch_max(answer["next_ref"].as_u64().unwrap_or(0).saturating_sub(1), Ordering::Relaxed);
        match (answer["not_yet"].as_str(), answer["refused"].as_str()) {
            (Some(reason), _) => Err(Stop::NotYet(reason.to_owned())),
            (_, Some(reason)) => Err(Stop::Failed(reason.to_owned())),
            _ => Ok(answer["value"].take()),
        }
    }

    /// Evaluates in our own world, and returns CDP's remote object.
    pub(crate) async fn run_own(&self, frame: &Frame, expression: String, by_value: bool) -> Result<Value, Stop> {
        let world = frame.own_world.as_ref().ok_or_else(loading)?;
        let params = json!({
            "expression": expression,
            "uniqueContextId": world.unique_id,
            "returnByValue": by_value,
            "awaitPromise": true,
        });
        let evaluating = self.command(&frame.channel, "Runtime.evaluate", params);
        let mut evaluated = if frame.parent.is_none() {
            evaluating.await?
        } else {
            let stuck = |_| Stop::NotYet("a frame of the page does not answer".to_owned());
            timeout(CHILD_FRAME_TIME, evaluating).await.map_err(stuck)??
        };
        match evaluated.get("exceptionDetails") {
            Some(details) => Err(Stop::NotYet(describe_exception(details))),
            None => Ok(evaluated["result"].take()),
        }
    }

    /// Tells each parent which of its elements holds which frame, which a script cannot see across origins.
    pub(crate) async fn adopt_frames(&self) {
        for frame in self.frames().iter().filter(|frame| frame.parent.is_some() && !frame.is_adopted) {
            if let Ok(Ok(())) = timeout(CHILD_FRAME_TIME, self.adopt(frame)).await {
                self.session.state.send_modify(|state| {
                    let known = state.tabs.iter_mut().flat_map(|tab| &mut tab.frames);
                    known.filter(|known| known.id == frame.id).for_each(|known| known.is_adopted = true);
                });
            }
        }
    }

    async fn adopt(&self, frame: &Frame) -> Result<(), Stop> {
        let parent = self.frame(frame.parent.as_deref().unwrap_or_default())?;
        let world = parent.own_world.as_ref().ok_or_else(loading)?;
        let owner = self.command(&parent.channel, "DOM.getFrameOwner", json!({"frameId": frame.id})).await?;
        let node = json!({"backendNodeId": owner["backendNodeId"], "executionContextId": world.id});
        let owner = self.command(&parent.channel, "DOM.resolveNode", node).await?;
        let call = json!({
            "objectId": owner["object"]["objectId"],
            "functionDeclaration": "function (frame) { agentws.adopt(this, frame) }",
            "arguments": [{"value": frame.id}],
        });
        self.command(&parent.channel, "Runtime.callFunctionOn", call).await.map(drop)
    }

    /// One attempt at an operation on an element, in the first frame that has a match.
    pub(crate) async fn search(&self, operation: &str, locator: &Locator, mut input: Value) -> Result<Found, Stop> {
        input["locator"] = json!(locator);
        let mut obstacle = None;
        for frame in self.frames().into_iter().filter(|frame| frame.parent.is_none() || frame.own_world.is_some()) {
            match self.ask(&frame, operation, &input).await {
                Ok(Value::Null) => {}
                Ok(facts) => return Ok(Found { frame, facts }),
                Err(stop @ Stop::NotYet(_)) if frame.parent.is_some() => obstacle = obstacle.or(Some(stop)),
                Err(stop) => return Err(stop),
            }
        }
        Err(obstacle.unwrap_or_else(|| match locator.by {
            "ref" => Stop::Failed(
                "that ref is not on the page, which has changed since. Take a new one from the outline".to_owned(),
            ),
            _ => Stop::NotYet("nothing matches".to_owned()),
        }))
    }

    /// One attempt at one of the steps of `page/act.js`.
    pub(crate) async fn try_step(&self, locator: &Locator, step: &str, detail: &Value) -> Result<Found, Stop> {
        self.adopt_frames().await;
        self.search("prepare", locator, json!({"step": step, "detail": detail})).await
    }

    pub(crate) async fn step(&self, locator: &Locator, step: &str, detail: Value) -> Result<Found, Stop> {
        retry(self.until, || self.try_step(locator, step, &detail)).await
    }

    /// Where the element's point is in the tab's viewport. With `must_hit`, no frame on the way may be covered there.
    pub(crate) async fn point_of(&self, found: &Found, must_hit: bool) -> Result<(f64, f64), Stop> {
        let mut frame = found.frame.clone();
        let mut point = found.facts.clone();
        while let Some(parent) = &frame.parent {
            let parent = self.frame(parent)?;
            let input = json!({"frame": frame.id, "x": point["x"], "y": point["y"], "must_hit": must_hit});
            point = self.ask(&parent, "lift", &input).await?;
            frame = parent;
        }
        point["x"].as_f64().zip(point["y"].as_f64()).ok_or_else(loading)
    }
}

impl Found {
    pub(crate) fn locator(&self) -> Locator {
        Locator::new("ref", text(&self.facts["ref"]))
    }
}

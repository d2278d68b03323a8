//! Running a caller's JavaScript in a page.

use serde_json::{Value, json};

use crate::action::Locator;
use crate::cdp::parse_repaired;
use crate::frames::{loading, retry};
use crate::journal::describe_exception;
use crate::visit::{Stop, Visit};
use crate::{shorten, text};

const MAX_RESULT_CHARS: usize = 1_000_000;
const MAX_ERROR_CHARS: usize = 2000;
const OBJECT_GROUP: &str = "agentws-evaluate";
const TO_JSON: &str = include_str!("page/to_json.js");

impl Visit<'_> {
    /// Runs an expression, statements or a function, in the main frame or in the one that `frame` finds.
    pub(crate) async fn evaluate(&self, frame: Option<&Locator>, script: &str) -> Result<Value, Stop> {
        let (channel, world) = retry(self.until, || async {
            let frame = match frame {
                Some(owner) => self.frame(text(&self.try_step(owner, "frame", &Value::Null).await?.facts["frame"]))?,
                None => self.main_frame()?,
            };
            Ok((frame.channel, frame.page_world.ok_or_else(loading)?))
        })
        .await?;
        let evaluated = self.run_script(&channel, &world.unique_id, script).await;
        self.session.connection.send(&channel, "Runtime.releaseObjectGroup", json!({"objectGroup": OBJECT_GROUP}));
        if matches!(evaluated, Err(Stop::Late)) {
            self.unstick().await;
            return Err(Stop::Failed("the script did not finish in time".to_owned()));
        }
        evaluated
    }

    async fn run_script(&self, channel: &str, world: &str, script: &str) -> Result<Value, Stop> {
        let run = |expression: String| {
            // As in a console, `await` works at the top level, and a `const` may be declared again.
            let params = json!({
                "expression": expression,
                "uniqueContextId": world,
                "objectGroup": OBJECT_GROUP,
                "replMode": true,
                "userGesture": true,
            });
            self.command(channel, "Runtime.evaluate", params)
        };
        let start = script.trim_start();
        let is_literal = start.starts_with("function") || start.starts_with("async function") || start.starts_with('{');
        let mut forms = vec![script.to_owned(), format!("(async () => {{{script}\n}})()")];
        if is_literal {
            forms.insert(0, format!("({}\n)", script.trim_end().trim_end_matches(';')));
        }
        let mut evaluated = Value::Null;
        for form in forms {
            evaluated = run(form).await?;
            // An error with no stack comes from the parser, so nothing has run and another form can be tried.
            let error = &evaluated["exceptionDetails"]["exception"];
            if error["className"] != "SyntaxError" || text(&error["description"]).contains("\n    at ") {
                break;
            }
        }
        let object = returned(evaluated)?;
        let Some(id) = object.get("objectId") else {
            return Ok(object.get("value").unwrap_or(&object["unserializableValue"]).clone());
        };
        let call = json!({
            "objectId": id,
            "functionDeclaration": TO_JSON,
            "arguments": [{"value": MAX_RESULT_CHARS}],
            "awaitPromise": true,
            "userGesture": true,
        });
        let json = returned(self.command(channel, "Runtime.callFunctionOn", call).await?)?["value"].take();
        // What was cut is no longer JSON, and is returned as text.
        Ok(json.as_str().and_then(|json| parse_repaired(json).ok()).unwrap_or(json))
    }
}

fn returned(mut evaluated: Value) -> Result<Value, Stop> {
    match evaluated.get("exceptionDetails").map(describe_exception) {
        Some(error) => Err(Stop::Failed(format!("the script threw {}", shorten(&error, MAX_ERROR_CHARS)))),
        None => Ok(evaluated["result"].take()),
    }
}

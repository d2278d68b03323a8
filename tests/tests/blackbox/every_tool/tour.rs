//! A tour is a YAML file of steps, each a call with what must come of it:
//!
//! - `TOOL: {ARGUMENTS}` is the call, which must succeed and fit its output schema. `$name` in a value is a variable.
//! - `says` is a part of its result. With `until` in its place, the call is repeated until the result has it.
//! - `then` is a shell script that the test itself runs in the root, and that must succeed. Alone, it sets things up.
//! - `keep` sets variables from the result, by JSON pointer or by the start of a line.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use agentws_tests::{ToolResult, eventually, repository};
use serde::Deserialize;
use serde_json::Value;

use super::stage::Stage;

#[derive(Deserialize)]
pub struct Step {
    says: Option<String>,
    until: Option<String>,
    then: Option<String>,
    #[serde(default)]
    keep: BTreeMap<String, String>,
    #[serde(flatten)]
    call: BTreeMap<String, Value>,
}

pub struct Tour(pub Vec<Step>);

impl Tour {
    pub fn load(name: &str) -> Self {
        let path = repository().join(format!("tests/tests/blackbox/every_tool/tours/{name}.yaml"));
        let steps: Vec<Step> = serde_yaml::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        for step in &steps {
            let is_checked = step.says.is_some() || step.until.is_some() || step.then.is_some();
            assert!(is_checked && step.call.len() <= 1, "{name}: {:?} must be one call, with a check", step.call);
        }
        Self(steps)
    }

    pub fn tools(self) -> impl Iterator<Item = String> {
        self.0.into_iter().flat_map(|step| step.call.into_keys())
    }

    pub async fn check(&self) {
        let mut stage = Stage::set(&[]).await;
        let mut faults = Vec::new();
        for step in &self.0 {
            faults.extend(step.take(&mut stage).await.err());
        }
        assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    }
}

impl Step {
    pub fn tool(&self) -> Option<&str> {
        self.call.keys().next().map(String::as_str)
    }

    pub fn call(&self, stage: &Stage) -> Option<(&str, Value)> {
        self.call.first_key_value().map(|(tool, arguments)| (tool.as_str(), stage.fill(arguments)))
    }

    /// Makes the call and runs the script. An error says what did not come of them.
    pub async fn take(&self, stage: &mut Stage) -> Result<(), String> {
        self.take_within(Duration::MAX, stage).await
    }

    /// As `take`, but it waits for `until` no longer than `patience`.
    pub async fn take_within(&self, patience: Duration, stage: &mut Stage) -> Result<(), String> {
        let called = self.check_call(patience, stage).await;
        // A script also sets things up for later steps, so it runs even after a call that went wrong.
        let script_succeeded = self.then.iter().all(|script| stage.succeeds(script));
        called?;
        if !script_succeeded {
            return Err(format!("after {:?}, this failed: {:?}", self.call, self.then));
        }
        Ok(())
    }

    async fn check_call(&self, patience: Duration, stage: &mut Stage) -> Result<(), String> {
        let Some((tool, arguments)) = self.call(stage) else { return Ok(()) };
        let started = Instant::now();
        let is_there = |result: &ToolResult| self.until.iter().all(|part| result.text.contains(part));
        let is_last = |result: &ToolResult| result.is_error || is_there(result) || started.elapsed() > patience;
        let result =
            eventually(tool, async || Some(stage.mcp.call(tool, arguments.clone()).await).filter(is_last)).await;
        let says_it = self.says.iter().all(|part| result.text.contains(&stage.fill_text(part)));
        self.keep_from(&result, stage);
        if result.is_error || !is_there(&result) || !says_it {
            let expected = self.says.as_ref().or(self.until.as_ref());
            return Err(format!("{tool} should say {expected:?}, but gave: {}", result.text));
        }
        match (stage.output_schemas.get(tool), result.raw.get("structuredContent")) {
            (None, None) => Ok(()),
            (Some(schema), Some(record)) if conforms(record, schema) => Ok(()),
            (schema, _) => Err(format!("{tool} has the output schema {schema:?}, but gave: {}", result.raw)),
        }
    }

    fn keep_from(&self, result: &ToolResult, stage: &mut Stage) {
        for (name, source) in &self.keep {
            let from_text = || result.text.lines().find_map(|line| line.strip_prefix(source)).map(Value::from);
            let value = result.raw["structuredContent"].pointer(source).cloned().or_else(from_text);
            stage.variables.extend(value.map(|value| (name.clone(), value)));
        }
    }
}

/// A keyword that this does not check counts as broken.
fn conforms(value: &Value, schema: &Value) -> bool {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    schema.as_object().unwrap().iter().all(|(keyword, rule)| match (keyword.as_str(), rule) {
        ("description", _) => true,
        ("type", Value::Array(kinds)) => kinds.contains(&kind.into()),
        ("type", only) => only == kind,
        ("required", Value::Array(names)) => names.iter().all(|name| value.get(name.as_str().unwrap()).is_some()),
        ("properties", Value::Object(fields)) => {
            fields.iter().all(|(name, field)| value.get(name).is_none_or(|value| conforms(value, field)))
        }
        _ => false,
    })
}

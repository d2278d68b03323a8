//! A tour is a YAML file of steps, each a call with what must come of it:
//!
//! - `TOOL: {ARGUMENTS}` is the call, which must succeed. `$name` in a value is a variable.
//! - `says` is a part of its result. With `until` in its place, the call is repeated until the result has it.
//! - `then` is a shell script that the test itself runs in the root, and that must succeed. Alone, it sets things up.
//! - `keep` sets variables from the result, by JSON pointer or by the start of a line.

use std::collections::BTreeMap;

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
        let (mut stage, mut faults) = (Stage::set(&[]).await, Vec::new());
        for step in &self.0 {
            if let Some((tool, arguments)) = step.call(&stage) {
                let call = async || stage.mcp.call(tool, arguments.clone()).await;
                let is_there = |result: &ToolResult| step.until.iter().all(|part| result.text.contains(part));
                let result =
                    eventually(tool, async || Some(call().await).filter(|got| got.is_error || is_there(got))).await;
                if result.is_error || !step.says.iter().all(|part| result.text.contains(&stage.fill_text(part))) {
                    faults.push(format!("{tool} should say {:?}, but gave: {}", step.says, result.text));
                }
                step.keep_from(&result, &mut stage);
            }
            if !step.run_script(&stage) {
                faults.push(format!("after {:?}, this failed: {:?}", step.call, step.then));
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    }
}

impl Step {
    pub fn call(&self, stage: &Stage) -> Option<(&str, Value)> {
        self.call.first_key_value().map(|(tool, arguments)| (tool.as_str(), stage.fill(arguments)))
    }

    pub fn keep_from(&self, result: &ToolResult, stage: &mut Stage) {
        for (name, source) in &self.keep {
            let from_text = || result.text.lines().find_map(|line| line.strip_prefix(source)).map(Value::from);
            let value = result.raw["structuredContent"].pointer(source).cloned().or_else(from_text);
            stage.variables.extend(value.map(|value| (name.clone(), value)));
        }
    }

    pub fn run_script(&self, stage: &Stage) -> bool {
        self.then.iter().all(|script| stage.succeeds(script))
    }
}

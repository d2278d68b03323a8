//! `agentws tools` and `agentws call`.

use std::process::ExitCode;

use agentws_gateway::Catalogue;
use agentws_proto::tool::Scopes;
use agentws_runtime::output::{self, Format, cell, plain_lines};
use anyhow::{Context, Result, bail, ensure};
use reqwest::Method;
use serde_json::{Map, Value, json};

use crate::remote::{Remote, Which};

#[derive(clap::Args)]
pub struct List {
    /// Show this tool's arguments.
    tool: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Call {
    /// Its name, from `agentws tools`.
    tool: String,
    /// NAME=VALUE, or a JSON object, or - to read one from standard input.
    #[arg(value_name = "ARGUMENT")]
    arguments: Vec<String>,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    format: Format,
}

impl Remote {
    async fn call(&self, tool: &str, arguments: Value) -> Result<Value> {
        self.send(Method::POST, &["tools", tool], Some(arguments)).await
    }

    /// The record that a tool returns, or its failure as the error.
    pub(crate) async fn record(&self, tool: &str, arguments: Value) -> Result<Value> {
        let mut result = self.call(tool, arguments).await?;
        ensure!(result["is_error"] == false, "{}", cell(&result["text"]));
        Ok(result["record"].take())
    }
}

/// Those of `catalogue`, or else of the install.
pub async fn list(List { tool, format }: List, catalogue: Option<Catalogue>) -> Result<()> {
    let listed = match catalogue {
        None => Remote::open().await?.send(Method::GET, &["tools"], None).await?,
        Some(own) if tool.is_some() || format.is_json() => {
            json!({"tools": own.listed(Scopes::all()).collect::<Vec<_>>()})
        }
        Some(own) => {
            output::print(&agentws_gateway::tool_reference(&own));
            return Ok(());
        }
    };
    let mut tools = listed["tools"].as_array().into_iter().flatten();
    let Some(name) = tool else {
        let rows = tools.map(|tool| {
            let description = cell(&tool["description"]);
            json!({"name": tool["name"], "description": description.split_inclusive(". ").next()})
        });
        format.show(&listed, || output::table(&rows.collect(), &["name", "description"], "You may call no tools."));
        return Ok(());
    };
    let tool = tools.find(|tool| tool["name"] == *name);
    let tool = tool.with_context(|| format!("there is no tool `{name}`; `agentws tools` lists them"))?;
    format.show(tool, || describe(tool));
    Ok(())
}

fn describe(tool: &Value) {
    output::print(&format!("{}\n\n", cell(&tool["description"])));
    let schema = &tool["inputSchema"];
    let rows = schema["properties"].as_object().into_iter().flatten().map(|(name, field)| {
        let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name));
        let default = if is_required { &json!("required") } else { &field["default"] };
        json!({"argument": name, "type": field["type"], "default": default, "meaning": field["description"]})
    });
    output::table(&rows.collect(), &["argument", "type", "default", "meaning"], "It takes no arguments.");
}

pub async fn call(Call { tool, arguments, which, format }: Call) -> Result<ExitCode> {
    let mut given = Map::new();
    for argument in &arguments {
        given.extend(parse(argument)?);
    }
    given.extend(which.workspace.map(|name| ("workspace".to_owned(), name.into())));
    let result = Remote::open().await?.call(&tool, given.into()).await?;
    let text = plain_lines(result["text"].as_str().unwrap_or_default());
    let record = &result["record"];
    format.show(&result, || match record {
        _ if result["is_error"] == true => eprintln!("error: {}", cell(&result["text"])),
        Value::Null => output::print(&format!("{}\n", text.trim_end_matches('\n'))),
        record => output::json(record),
    });
    let exit_code = record["exit_code"].as_i64().unwrap_or(i64::from(result["is_error"] == true));
    Ok(u8::try_from(exit_code).unwrap_or(u8::MAX).into())
}

/// A value stays a string, since the gateway gives each argument its declared type.
fn parse(argument: &str) -> Result<Map<String, Value>> {
    let object = |text: &str| {
        serde_json::from_str(text.trim_start_matches('\u{feff}')).context("the arguments are not a JSON object")
    };
    match argument.split_once('=') {
        _ if argument == "-" => object(&std::io::read_to_string(std::io::stdin()).context("cannot read the input")?),
        _ if argument.trim_start().starts_with('{') => object(argument),
        Some((name, value)) => Ok(Map::from_iter([(name.to_owned(), value.into())])),
        None => bail!("`{argument}` is neither NAME=VALUE nor a JSON object; `agentws tools TOOL` lists the names"),
    }
}

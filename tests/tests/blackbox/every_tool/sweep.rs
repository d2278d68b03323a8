//! A tour again, with each call also made with one argument spoiled. The others stay right, so it gets past the first check.

use futures::future::join_all;
use serde_json::{Value, json};

use super::stage::Stage;
use super::tour::Tour;

/// `AGENTWS_SWEEP_SEED` and `AGENTWS_SWEEP_CALLS` give other and longer sweeps.
const SEED: u64 = 1;
const CALLS_IN_A_STEP: u64 = 4;
/// What the gateway and the agent say when a tool has not answered for itself.
const FAULTS: [&str; 3] = ["fault in agentws", "did not finish this call", "did not finish in time"];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// No text here is a host's name or address, so nothing leaves loopback.
fn spoiled(schema: &Value, random: &mut fastrand::Rng) -> Value {
    let mut pick = |values: Value| random.choice(values.as_array().unwrap()).unwrap().clone();
    let kind = pick(json!([schema["type"], schema["type"], schema["type"], schema["type"], "another"]));
    match kind.as_str().unwrap() {
        "string" => pick(json!([
            "",
            " ",
            "\0",
            "a b\r\nc",
            "../../..",
            "-- -",
            "%s%n{}$(",
            "[*?\\",
            "\u{202e}\u{feff} 𝄞",
            "'\";<",
            "~/ ~",
            "é ".repeat(40_000),
            "a b/".repeat(300),
            "(".repeat(5000),
        ])),
        "integer" | "number" => {
            pick(json!([0, 1, -1, 65_536, u32::MAX, 1_u64 << 32, i64::MAX, i64::MIN, u64::MAX, 0.5, 1e300]))
        }
        "boolean" => pick(json!([true, false])),
        "array" => {
            let copies = pick(json!([0, 1, 1, 300])).as_u64().unwrap() as usize;
            let item = spoiled(&schema["items"], random);
            vec![item.clone(); if item.to_string().len() < 1000 { copies } else { 1 }].into()
        }
        "object" => {
            let mut object = json!({});
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                if schema["required"].as_array().is_some_and(|required| required.contains(&json!(name)))
                    || random.u8(..4) == 0
                {
                    let allowed = field["enum"].as_array().and_then(|allowed| random.choice(allowed).cloned());
                    object[name] = allowed.unwrap_or_else(|| spoiled(field, random));
                }
            }
            if schema.get("properties").is_none() {
                let text = json!({"type": "string"});
                let name = spoiled(&text, random).to_string();
                object[name.trim_matches('"')] = spoiled(&text, random);
            }
            object
        }
        _ => pick(json!([null, "7 7", [], [[null]], {}, {"a": {"b": []}}])),
    }
}

pub async fn sweep(tour: &Tour) {
    let (mut stage, mut faults) = (Stage::set(&["--max-wait", "8"]).await, Vec::new());
    let (tools, mut random) = (stage.mcp.tools().await, fastrand::Rng::with_seed(setting("AGENTWS_SWEEP_SEED", SEED)));
    for step in &tour.0 {
        if let Some((tool, arguments)) = step.call(&stage) {
            step.keep_from(&stage.mcp.call(tool, arguments.clone()).await, &mut stage);
            let listed = tools.iter().find(|listed| listed["name"] == tool).unwrap();
            let fields = listed["inputSchema"]["properties"].as_object().unwrap();
            let fields: Vec<_> = fields.iter().filter(|(name, _)| *name != "workspace").collect();
            let wrong = (0..setting("AGENTWS_SWEEP_CALLS", CALLS_IN_A_STEP)).filter_map(|_| {
                let ((name, schema), mut arguments) = (*random.choice(&fields)?, arguments.clone());
                arguments[name] = spoiled(schema, &mut random);
                Some(arguments)
            });
            let calls = wrong.map(async |arguments| {
                let result = stage.mcp.call(tool, arguments.clone()).await;
                let is_fault = result.is_error && FAULTS.iter().any(|fault| result.text.contains(fault));
                is_fault.then(|| format!("{tool} with {:.300}: {:.300}", arguments.to_string(), result.text))
            });
            faults.extend(join_all(calls).await.into_iter().flatten());
        }
        // Spoiled calls have effects too, so what the script checks need not hold.
        step.run_script(&stage);
    }
    faults.extend(stage.local.log().lines().filter(|line| line.contains("panicked")).map(str::to_owned));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

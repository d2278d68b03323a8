use std::collections::BTreeMap;

use agentws_proto::tool::{Callers, Definition, Effect, Outcome, Output, Profile, Reach, Scope, Spec, Tool, Toolbox};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Has every kind
/// of field.
///
/// - one
/// - two
#[derive(Deserialize, Serialize, JsonSchema)]
struct Sample {
    /// The file.
    file_path: String,
    /// How many.
    #[schemars(range(min = 1, max = 500), extend("x-aliases" = ["limit"]))]
    max_lines: Option<u32>,
    /// Whether to descend.
    #[serde(default)]
    recursive: bool,
    /// Where.
    cwd: Option<String>,
    /// May be empty.
    #[schemars(extend("x-keep-empty" = true))]
    new_text: Option<String>,
    /// Names.
    #[serde(default)]
    #[schemars(extend("x-scope" = "secrets:use"))]
    secret_refs: Vec<String>,
    /// Variables.
    environment: Option<BTreeMap<String, String>>,
    /// State.
    state: Option<State>,
    /// Steps.
    steps: Option<Vec<Step>>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum State {
    /// Not begun.
    Pending,
    InProgress,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Step {
    /// A field with the name of a schema keyword.
    title: String,
    /// How long.
    delay_ms: Option<u64>,
}

impl Tool<()> for Sample {
    const SPEC: Spec = Spec {
        name: "sample",
        scopes: &[Scope::WorkspaceRead],
        effect: Effect::ReadOnly,
        open_world: false,
        starts_programs: false,
        profiles: &[Profile::Minimal],
        callers: Callers::WRITERS,
        reach: Reach::Itself,
        subject: &[],
    };

    async fn run(self, (): &()) -> Outcome {
        Output::record(self)
    }
}

fn normalize(arguments: &Value) -> Result<Value, String> {
    let definition = Definition::of::<(), Sample>().with_workspace_argument();
    let normal = definition.normalize(arguments.as_object().unwrap().clone()).map_err(|error| error.to_string())?;
    assert_eq!(definition.normalize(normal.clone()).unwrap(), normal, "a second pass must change nothing");
    Ok(normal.into())
}

fn with_path(mut arguments: Value) -> Value {
    arguments["file_path"] = "a".into();
    arguments
}

#[test]
fn the_schema_is_flat_with_one_type_for_each_field() {
    let definition = Definition::of::<(), Sample>();
    assert_eq!(definition.description(), "Has every kind of field.\n- one\n- two");
    assert_eq!(
        definition.input_schema(),
        json!({"type": "object", "required": ["file_path"], "properties": {
            "file_path": {"type": "string", "description": "The file."},
            "max_lines": {"type": "integer", "minimum": 1, "maximum": 500, "description": "How many."},
            "recursive": {"type": "boolean", "default": false, "description": "Whether to descend."},
            "cwd": {"type": "string", "description": "Where."},
            "new_text": {"type": "string", "description": "May be empty."},
            "secret_refs": {"type": "array", "items": {"type": "string"}, "description": "Names."},
            "environment": {"type": "object", "additionalProperties": {"type": "string"}, "description": "Variables."},
            "state": {"type": "string", "enum": ["in_progress", "pending"], "description": "State."},
            "steps": {"type": "array", "description": "Steps.", "items": {
                "type": "object", "required": ["title"], "properties": {
                    "title": {"type": "string", "description": "A field with the name of a schema keyword."},
                    "delay_ms": {"type": "integer", "minimum": 0, "description": "How long."},
                },
            }},
        }})
    );
}

#[test]
fn other_spellings_give_the_same_arguments() {
    for (sent, meant) in [
        (json!({"max_lines": "5"}), json!({"max_lines": 5})),
        (json!({"max_lines": 5.0}), json!({"max_lines": 5})),
        (json!({"max_lines": " 5.0 "}), json!({"max_lines": 5})),
        (json!({"maxLines": 5}), json!({"max_lines": 5})),
        (json!({"limit": 5, "max_lines": "5"}), json!({"max_lines": 5})),
        (json!({"recursive": "True"}), json!({"recursive": true})),
        (json!({"secret_refs": "[\"a\", \"b\"]"}), json!({"secret_refs": ["a", "b"]})),
        (json!({"secret_refs": "a"}), json!({"secret_refs": ["a"]})),
        (json!({"secret_refs": "[id].tsx"}), json!({"secret_refs": ["[id].tsx"]})),
        (json!({"env": "{\"A\": \"\", \"PORT\": 80, \"B\": null}"}), json!({"environment": {"A": "", "PORT": "80"}})),
        (json!({"state": "In-Progress"}), json!({"state": "in_progress"})),
        (json!({"steps": {"title": "t", "delayMs": "1"}}), json!({"steps": [{"title": "t", "delay_ms": 1}]})),
        (json!({"agentId": "w"}), json!({"workspace": "w"})),
        (json!({"cwd": "", "env": null, "max_lines": "", "state": "", "intent": "why"}), json!({})),
        (json!({"new_text": ""}), json!({"new_text": ""})),
    ] {
        assert_eq!(normalize(&with_path(sent.clone())), Ok(with_path(meant)), "{sent}");
    }
    assert_eq!(normalize(&json!({"path": "a"})), Ok(json!({"file_path": "a"})));
}

#[test]
fn a_string_field_is_never_reinterpreted() {
    for text in ["{ \"a\": 1 }", "null", "007", "true", "[1]", " padded ", ""] {
        assert_eq!(normalize(&json!({"file_path": text})), Ok(json!({"file_path": text})));
    }
}

#[test]
fn a_refusal_names_the_field_and_what_would_fit() {
    for (sent, message) in [
        (json!({"max_lines": 5.5}), "The argument `max_lines` must be a whole number, but it is 5.5."),
        (json!({"max_lines": "NaN"}), "The argument `max_lines` must be a whole number, but it is \"NaN\"."),
        (json!({"max_lines": 0}), "The argument `max_lines` must be at least 1, but it is 0."),
        (json!({"max_lines": 501}), "The argument `max_lines` must be at most 500, but it is 501."),
        (json!({"recursive": "maybe"}), "The argument `recursive` must be true or false, but it is \"maybe\"."),
        (json!({"cwd": {"a": 1}}), "The argument `cwd` must be a string, but it is {\"a\":1}."),
        (json!({"secret_refs": [[]]}), "The argument `secret_refs[0]` must be a string, but it is []."),
        (
            json!({"steps": [{}]}),
            "The argument `steps[0].title` is required. A field with the name of a schema keyword.",
        ),
        (json!({"steps": [{"x": 1}]}), "There is no argument `steps[0].x`. The valid ones are: title, delay_ms."),
        (json!({"state": "x"}), r#"The argument `state` must be one of ["in_progress","pending"], but it is "x"."#),
    ] {
        assert_eq!(normalize(&with_path(sent)), Err(message.to_owned()));
    }
    assert!(normalize(&json!({"path": "a", "file_path": "b"})).unwrap_err().contains("given twice"));
    assert!(normalize(&json!({"file_path": null})).unwrap_err().contains("`file_path` is required"));
    assert!(normalize(&with_path(json!({"recursive": "x".repeat(100_000)}))).unwrap_err().len() < 300);
}

#[test]
fn an_argument_can_need_a_scope_of_its_own() {
    let scopes =
        |arguments: Value| Definition::of::<(), Sample>().scopes_for(arguments.as_object().unwrap()).to_string();
    assert_eq!(scopes(json!({"secret_refs": []})), "workspace:read");
    assert_eq!(scopes(json!({"secret_refs": ["a"]})), "workspace:read secrets:use");
}

#[tokio::test]
async fn an_alias_runs_its_tool_and_has_its_own_profiles() {
    let mut tools = Toolbox::default();
    tools.add::<Sample>().alias::<Sample>("example", &[Profile::Semantic]);
    let profiles =
        |name| Profile::ALL.iter().copied().filter(|p| tools.get(name).unwrap().is_in(*p)).collect::<Vec<_>>();
    assert_eq!(profiles("sample"), [Profile::Minimal, Profile::Full, Profile::Readonly]);
    assert_eq!(profiles("example"), [Profile::Full, Profile::Semantic]);

    let ran = tools.run("example", with_path(json!({})).as_object().unwrap().clone(), &()).await;
    assert!(matches!(ran, Ok(Output::Record(fields)) if fields["file_path"] == "a"));
}

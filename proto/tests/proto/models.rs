use agentws_proto::models::{ModelUse, Models};
use serde_json::json;

#[test]
fn a_call_carries_only_the_settings_that_its_tool_can_use() {
    let language = json!({
        "provider": "compat", "timeout_seconds": 1, "max_steps": 1,
        "endpoint": {"url": "http://model.test", "model": "small", "key_secret": "KEY"},
        "mcp_servers": {"wiki": {"url": "http://wiki.test"}},
    });
    let models: Models = serde_json::from_value(json!({"language": language, "ocr": "model"})).unwrap();
    let names = |usage| ["model.test", "wiki.test"].map(|host| models.json_for(usage).contains(host));
    assert_eq!(models.json_for(ModelUse::Never), "");
    assert_eq!((names(ModelUse::Ocr), names(ModelUse::Language)), ([true, false], [true, true]));
}

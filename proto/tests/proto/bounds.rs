use agentws_proto::tool::{Output, cut_middle};
use serde_json::{Value, json};

fn bounded_record(record: Value, max_bytes: usize) -> Value {
    let Ok(Output::Record(fields)) = Output::bounded(Output::record(record), max_bytes) else { panic!("no record") };
    let record = Value::Object(fields);
    assert!(record.to_string().len() <= max_bytes);
    record
}

#[test]
fn a_cut_keeps_head_and_tail_and_counts_what_is_missing() {
    let text = "aé€😀".repeat(100);
    for max_bytes in 0..=text.len() {
        let cut = cut_middle(text.clone(), max_bytes);
        assert!(cut.len() <= max_bytes);
        match cut.split_once("\n[... ") {
            Some((head, rest)) => {
                let (missing, tail) = rest.split_once(" bytes omitted ...]\n").unwrap();
                assert!(text.starts_with(head) && text.ends_with(tail));
                assert_eq!(head.len() + missing.parse::<usize>().unwrap() + tail.len(), text.len());
            }
            None => assert!(cut == text || (max_bytes < 48 && text.starts_with(&cut))),
        }
    }
}

#[test]
fn a_record_is_measured_as_json_and_keeps_its_short_fields() {
    // Each control character takes six bytes in JSON.
    let noisy = format!("first{}last", "\u{1}".repeat(3000));
    let record = bounded_record(json!({"exit_code": 1, "stdout": noisy, "stderr": "why", "truncated": false}), 4000);
    let stdout = record["stdout"].as_str().unwrap();
    assert!(stdout.starts_with("first") && stdout.ends_with("last") && stdout.len() > 500, "{stdout:?}");
    assert_eq!(
        (&record["exit_code"], &record["stderr"], &record["truncated"]),
        (&json!(1), &json!("why"), &json!(true))
    );
}

#[test]
fn a_long_list_loses_its_end_and_says_how_much() {
    let record = bounded_record(json!({"items": (0..5000).collect::<Vec<_>>()}), 1000);
    let kept = record["items"].as_array().unwrap();
    assert!(kept.len() > 200 && kept[199] == 199);
    assert_eq!(record["items_omitted"], 5000 - kept.len());
}

#[test]
fn a_record_that_fits_is_untouched() {
    assert_eq!(bounded_record(json!({"a": "b"}), 9), json!({"a": "b"}));
}

#[test]
fn an_image_that_a_model_would_reject_is_a_failure() {
    let image = |mime_type: &str, bytes| {
        Output::bounded(
            Ok(Output::Image { mime_type: mime_type.into(), data: vec![0; bytes], caption: "c".into() }),
            1000,
        )
    };
    assert!(image("image/png", 100_000).is_ok());
    assert!(image("image/svg+xml", 10).is_err());
    assert!(image("image/png", 4_000_000).is_err());
}

use agentws_proto::format::{Format, FormatError};

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Note {
    text: String,
}

impl Format for Note {
    const VERSION: u32 = 2;
}

#[test]
fn only_its_own_version_is_read() {
    let note = Note { text: "é".to_owned() };
    assert_eq!(note.to_json(), r#"{"version":2,"text":"é"}"#);
    assert_eq!(Note::from_json(note.to_json()), Ok(note));
    assert_eq!(Note::from_json(r#"{"version":3,"words":[]}"#), Err(FormatError::Newer(3)));
    for damaged in [r#"{"version":1,"text":""}"#, r#"{"version":2}"#, r#"{"text":""}"#, "{"] {
        assert_eq!(Note::from_json(damaged), Err(FormatError::Damaged), "{damaged}");
    }
}
